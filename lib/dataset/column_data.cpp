// The column data that a file stores.
