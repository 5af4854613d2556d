"""Named sensors and streams: quality beside other methods, ablations and speed."""
