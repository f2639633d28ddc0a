"""From each format of file, or a frame, to a `RawTable`."""
