"""Batches, the loss, optimizers, schedules, the loop and refinement."""
