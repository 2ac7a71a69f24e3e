"""The Pythons that the tests start run this first, and so do those that NNI starts."""

import gc

gc.set_threshold(50_000)  # Sweeping for garbage would slow the import of torch and the other libraries.
