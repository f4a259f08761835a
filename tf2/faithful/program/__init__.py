"""What a migrated program needs in order to name, create, train and store its weights as TF1 did."""
