"""The numbers behind the readers' judgements of what a file holds. Limits stay with their code."""

SAMPLED_LINES = 25  # from which a table's separator and its usual row are judged
SAMPLED_ROWS = 50  # from which a column's kind is judged
MOST_LINES_IN_A_CELL = 50  # a quote that stays open for longer is taken for a stray one

# The sizes of the parts in which files are read. They trade memory for speed, and change no result.
FIRST_BLOCK_BYTES = 2**16
BLOCK_BYTES = 2**20
CELLS_A_BLOCK = 2**18
READINGS_A_CHUNK = 2**20
ROWS_A_PIECE = 2**12  # of a long table, while it is sorted
PIECES_AT_ONCE = 32

# Rows and frames
DISORDERLY = 0.1  # if a larger share of the steps goes backwards, training sorts the rows by time
MOST_CONTRADICTED = 0.2  # of the readings, by another of their time; more means several sources
LEAST_INTERLEAVED = 0.2  # of the rows have another tag than the last, unlike a column of modes
QUICK_INTERVALS = 0.15  # the quantile of the times between a sensor's readings that is one scan
LEAST_REGULARITY = 0.3  # of the times within their bins: 1 if all are at one point, and 0 if even
FEWEST_CUT = 0.002  # of the readings are cut off from their scan before the bins are moved

# Columns that a pattern matches, and that are no sensors
MOST_WORDS_A_NUMBER = 4  # with more, it is a column of text
COUNTED_SHARE = 0.9  # of a row counter's steps are 1; the others are gaps and restarts
FEWEST_IN_A_LINE = 10  # readings that rise evenly with the time, before that is no coincidence
OFF_THE_LINE = 1e-3  # steps, by which such a second clock may differ from the time

# A sentinel's distance from the other readings, in units of their range
FAR_IF_USUAL = 2  # for a value that loggers are known to use
FAR_OTHERWISE = 1000

# Grids
COORDINATE_TOLERANCE = 0.01  # of the spacing, by which two coordinates may differ
UNEVEN_STEPS = 0.05  # by which the steps of rounded coordinates may differ from their mean
MANY_FRAMES = 256  # a longer last axis in MATLAB is more likely to be frames than a side
