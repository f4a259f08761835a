"""What a migrated program needs to name, create, train and store its weights as TF1 did."""
