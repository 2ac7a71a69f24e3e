"""The speed and size of exported models, on this machine and on emulated chips."""
