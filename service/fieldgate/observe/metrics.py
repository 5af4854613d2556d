"""What the service counts. With several workers, each scrape covers all of them."""

from operator import add

from fieldgate.observe.instruments import Counter, Gauge, Histogram

UNNAMED_SOURCE = "unnamed"
OTHER = "other"  # the label of whatever is past a cap

DECISIONS = Counter(
    "decisions", "Frames judged and point readings checked.", "model", "decision", "source"
)
STREAM_FRAMES = Counter("stream_frames", "Frames judged as part of a stream.", "model", "source")
STREAM_RETRIES = Counter("stream_retries", "Repeated frames, which count only here.", "model")
ACTIONS = Counter("actions", "Operators' actions on streams.", "model", "source", "action")
EXPIRED_STREAMS = Counter("expired_streams", "Sources that were forgotten for being idle.")
SUSPECTS = Counter(
    "suspects", "Rejections that named a sensor.", "model", "source", "sensor", "fault"
)
MISSING = Counter(
    "missing_readings",
    "Readings that frames lacked. A grid's have no sensor.",
    *("model", "source", "sensor"),
)
IGNORED_KEYS = Counter("ignored_keys", "Keys of frames that name no sensor.", "model")
PHYSICS_SCORE = Histogram(
    "physics_score_ratio",
    "Physics score as a multiple of its threshold, counted as 10 where larger or not finite.",
    *("model", "source"),
    buckets=[0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 1, 1.5, 2, 5],
)
ENTROPY = Histogram(
    "entropy_nats",
    "Predictive entropy of the frames that reached stage 2.",
    *("model", "source"),
    buckets=[0.001, 0.01, 0.03, 0.1, 0.2, 0.3, 0.5, 0.7, 1, 2],
)
PREDICTIONS = Counter("predictions", "Requests for an E-PINN's prediction.", "model", "source")
POINTS = Counter("points", "Points that an E-PINN predicted.", "model")
EXTRAPOLATIONS = Counter("extrapolations", "Predicted points that lay outside the data.", "model")
LATENCY = Histogram(
    "request_duration_seconds",
    "From the first byte of an inference request to its answer, for those answered with 200.",
    *("model", "route"),
    buckets=[0.0005, 0.001, 0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10],
)
HTTP_ERRORS = Counter("http_errors", "Answers with a 4xx or 5xx status, refusals too.", "status")
SOURCE_ERRORS = Counter(
    "source_errors", "Inference requests that got no verdict.", "model", "source", "status"
)
REFUSALS = Counter("refusals", "Requests turned away with 429 for lack of room.", "reason")
ABANDONED = Counter("abandoned_requests", "Requests dropped as their client left.")
BATCH_SIZE = Histogram(
    "batch_size",
    "Frames or points in one run of a model.",
    "model",
    buckets=[1, 2, 4, 8, 16, 32, 64, 128, 256, 1024, 4096],
)
QUEUE_DEPTH = Gauge("queue_depth", "Requests accepted for inference and not yet answered.", add)
QUEUE_SECONDS = Gauge("queue_seconds", "Estimated work in the fullest worker's queue.", max)
RELOADS = Counter("reloads", "Bundles that went live after start-up.")
RELOAD_FAILURES = Counter("reload_failures", "Bundles that could not go live.")
BROKEN_BUNDLES = Gauge("broken_bundles", "Folders whose present content could not go live.", max)
AUDIT_FAILURES = Counter("audit_failures", "Verdicts that were answered but not recorded in time.")
WORKER_DEATHS = Counter("worker_deaths", "Workers that died, or were stopped for a fault.")

# A series that is born at 1 shows no increase.
for _status in (400, 401, 403, 404, 408, 413, 429, 500, 503):
    HTTP_ERRORS.add(str(_status), amount=0)
for _reason in ("queue", "memory", "streams"):
    REFUSALS.add(_reason, amount=0)
