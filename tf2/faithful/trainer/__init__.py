"""What a generated `train.py` needs around its steps: batches, the loop, devices and saves."""
