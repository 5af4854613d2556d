"""The models being served: batching, admission and streams. It knows no HTTP."""
