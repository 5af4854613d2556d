"""The constants of a monitor's training. docs/streams-method.md gives their formulas."""

FOLDS = 5
LEAST_READINGS = 30  # of one sensor; with fewer, only its range is judged

# The linear model
MOST_RANK, MOST_LOADINGS = 128, 2**21
SHRINKAGES = (1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0)  # of each variance; held-out likelihood chooses
LAG_RANK, RIDGE = 64, 3.0
FILL_ROUNDS, FILL_ITERATIONS = 3, 15
MOST_STATES = 5  # a column of so few whole numbers is a state, such as on and off
STATE_RESOLUTION = 0.01
RARE_SHARE = 0.05  # a state or a switch that is rarer is weighted up to this
LEAST_RARE = 2  # frames; a state that was seen once may be a glitch

# A sensor wanders if the recording holds few independent values of it, and no others explain it.
FEW_INDEPENDENT, UNEXPLAINED = 50, 0.3
WANDER = 20.0  # the standard deviations that it may then stray
WIDENING, MOST_WIDENING = 3.0, 0.35  # of the limits on levels, by the share of sensors that wander

# Screening
SPIKE = 10.0  # times the 95th percentile of a sensor's changes
FAR = 3.0  # times the span of a sensor's readings, from the 1st to the 99th percentile
LASTING = 5  # frames; an excursion of this length is a state, not a spike
STUCK = 5.0  # a run of repeats this many times longer than the next longest is a fault

# Frozen sensors
LONGEST_RUNS = 10  # behind the estimate of how quickly longer runs become rare
RUN_TAILS, RUN_MARGIN, LEAST_RUN = 3.0, 2.0, 2.5
RESTING_RUN = 5

# The network
NEIGHBOURS, WIDTH = 16, 24
STEPS, BATCH, LEARNING_RATE = 500, 128, 0.01
MOST_CORRECTED = 256  # sensors
WINS = 0.8  # its tolerance against the linear one, below which it is used
FEW_FOR_NETWORK = 400  # frames; with so few, a win may be luck, and must be twice as clear

# Limits
TAIL = 0.995
NORMAL_TAIL = 2.807  # that quantile of |N(0, 1)|
LEAST_WIDTH = 0.05  # from a term's median to its tail, in natural logarithms
RUNS_SHARE = 0.75  # of false_alarm: in a stream one alarm leads to others, and few are independent
ODD_FOLD = 3.0  # times the usual fold's median misfit: that part of the file is another regime
RARE_MARGIN = 1.2
