"""The store that replicas share: Redis or Valkey."""

import math
import secrets
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from fieldgate.engine.streams.store import BeforeSaving, Change, Stored, StoreError
from fieldgate.errors import InputError

TIMEOUT_SECONDS = 2
PAUSE_SECONDS = 1  # after a timeout, so that a queue of frames does not wait for one each
CLAIM_MILLISECONDS = 3000
AT_ONCE = 1000

NAMES = "summaries", "histories", "answers", "saved", "flagged", "due", "bytes", "actions"
KEYS = [f"fieldgate:{name}" for name in NAMES]
SUMMARIES, HISTORIES, ANSWERS, _, FLAGGED, DUE, BYTES, ACTIONS = KEYS

# With a first line of flags, a script that Redis would stop halfway is refused before it starts.
PRELUDE = """#!lua flags={}
local summaries, histories, answers, saved, flagged, due, bytes, actions = unpack(KEYS)
local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6
local function size(key)
  return redis.call('HSTRLEN', histories, key) + redis.call('HSTRLEN', answers, key)
end
local function drop(key)
  redis.call('DECRBY', bytes, size(key))
  for _, set in ipairs({{saved, flagged, due}}) do redis.call('ZREM', set, key) end
  for _, hash in ipairs({{histories, answers, actions}}) do redis.call('HDEL', hash, key) end
  return redis.call('HDEL', summaries, key)
end
local function is_free(key, expected)
  return (redis.call('HGET', summaries, key) or '') == expected
    and (redis.call('GET', 'fieldgate:claim:' .. key) or ARGV[1]) == ARGV[1]
end
"""
CLAIM = f"""
local results = {{}}
for at = 2, #ARGV, 2 do
  local free = is_free(ARGV[at], ARGV[at + 1])
  if free then
    redis.call('SET', 'fieldgate:claim:' .. ARGV[at], ARGV[1], 'PX', {CLAIM_MILLISECONDS})
  end
  results[#results + 1] = free and 1 or 0
end
return results
"""
SAVE = """
local function place(set, key, score)
  if score == '' then redis.call('ZREM', set, key) else redis.call('ZADD', set, score, key) end
end
if redis.call('EXISTS', histories, answers, bytes) < 3 then  -- one was lost, so count again
  redis.call('SET', bytes, 0)
  for _, key in ipairs(redis.call('HKEYS', summaries)) do redis.call('INCRBY', bytes, size(key)) end
end
local growth, results = 0, {}
for at = 2, #ARGV, 9 do
  local key, expected, summary, history, answer, flag, pin, due_at, acted = unpack(ARGV, at, at + 8)
  local free = is_free(key, expected)
  if free then
    growth = growth + #history + #answer - size(key)
    redis.call('HSET', histories, key, history)
    redis.call('HSET', answers, key, answer)
    redis.call('HSET', summaries, key, summary)
    if acted ~= '' then redis.call('HSET', actions, key, acted) end
    redis.call('DEL', 'fieldgate:claim:' .. key)
    place(saved, key, pin == '1' and '' or now)
    place(flagged, key, flag)
    place(due, key, due_at)
  end
  results[#results + 1] = free and 1 or 0
end
redis.call('INCRBY', bytes, growth)
return results
"""
EXPIRE = f"""
local idle = redis.call('ZRANGEBYSCORE', saved, '-inf', now - ARGV[1], 'LIMIT', 0, {AT_ONCE})
local dropped = {{}}
for _, key in ipairs(idle) do
  if redis.call('ZSCORE', flagged, key) then
    redis.call('ZREM', saved, key)  -- earlier releases did not pin a source with a fault
  else
    drop(key)
    dropped[#dropped + 1] = key
  end
end
return dropped
"""


class RedisStore:
    """It need not be up yet. If it is, it must not be one that evicts keys."""

    def __init__(self, url: str) -> None:
        try:
            self._redis: Any = redis.Redis.from_url(
                url,
                socket_timeout=TIMEOUT_SECONDS,
                socket_connect_timeout=TIMEOUT_SECONDS,
                # Once, on a new connection: a restart closes the old one, and a failover leaves it
                # at a replica. A save that is sent twice conflicts with itself.
                retry=Retry(NoBackoff(), 1, (redis.ConnectionError, redis.ReadOnlyError)),
            )
            self._redis.connection_pool.make_connection()  # which meets an unknown option
        except (ValueError, TypeError, redis.RedisError) as error:  # it may quote the password
            raise InputError(
                "--state must be a file, or like redis://[:PASSWORD@]HOST:6379/0 with only options "
                "that redis-py knows. For TLS, use rediss://"
            ) from error
        self._claim = self._script(CLAIM)
        self._save = self._script(SAVE)
        self._probe = self._script("return redis.call('INCRBY', bytes, 0)")
        self._expire = self._script(EXPIRE, "allow-oom")
        self._delete = self._script("return drop(ARGV[1])", "allow-oom")
        self._name = secrets.token_hex(8)
        self._paused_until = -math.inf
        with suppress(StoreError):
            if eviction := self._eviction():
                raise InputError(eviction)

    def load(self, keys: Sequence[str]) -> list[Stored | None]:
        with self._calling(), self._redis.pipeline(transaction=True) as together:
            for part in (SUMMARIES, HISTORIES, ANSWERS):
                together.hmget(part, keys)
            found = zip(*together.execute(), strict=True)
        return [
            (summary or b"", history or b"", answers or b"") for summary, history, answers in found
        ]

    def save(self, changes: Sequence[Change], before: BeforeSaving | None = None) -> list[bool]:
        if before:
            pairs = [field for each in changes for field in (each.key, each.expected)]
            with self._calling():
                claimed = list(map(bool, self._claim(KEYS, [self._token(), *pairs])))
            before(claimed)
            saved = iter(self.save([c for c, ours in zip(changes, claimed, strict=True) if ours]))
            return [ours and next(saved) for ours in claimed]
        fields: list[Any] = [self._token()]
        for each in changes:
            fields += each.key, each.expected, *each.stored
            flag = "" if each.flag is None else int(each.flag)
            fields += flag, int(each.pinned), each.due or "", each.actions
        with self._calling():
            return list(map(bool, self._save(KEYS, fields)))

    def actions(self, key: str) -> bytes:
        with self._calling():
            return self._redis.hget(ACTIONS, key) or b""

    def delete(self, key: str) -> bool:
        with self._calling():
            return bool(self._delete(KEYS, [key]))

    def expire(self, idle_seconds: float) -> list[str]:
        dropped: list[bytes] = []
        with self._calling():
            while more := self._expire(KEYS, [idle_seconds]):
                dropped += more
        return [key.decode() for key in dropped]

    def usage(self) -> tuple[int, int]:
        with self._calling():
            count, size = self._redis.pipeline().hlen(SUMMARIES).get(BYTES).execute()
        return count, int(size or 0) if count else 0

    def check(self) -> None:
        with self._calling():
            self._probe(KEYS)
        if eviction := self._eviction():
            raise StoreError(eviction)

    def summaries(self, prefix: str) -> dict[str, bytes]:
        """The prefix is a model's name, which holds none of a pattern's special characters."""
        with self._calling():
            found = self._redis.hscan_iter(SUMMARIES, f"{prefix}*", AT_ONCE)
            return {key.decode(): summary for key, summary in found}

    def flagged(self, most: int) -> dict[str, bytes]:
        with self._calling():
            return self._summaries_of(self._redis.zrange(FLAGGED, 0, most - 1))

    def overdue(self, now: float, most: int) -> dict[str, bytes]:
        with self._calling():
            return self._summaries_of(self._redis.zrevrangebyscore(DUE, now, 0, 0, most))

    def _token(self) -> str:
        """Whose a claim is. Actions and frames are saved on different threads."""
        return f"{self._name}-{threading.get_ident()}"

    def _summaries_of(self, keys: list[bytes]) -> dict[str, bytes]:
        found = zip(keys, self._redis.hmget(SUMMARIES, keys) if keys else [], strict=True)
        return {key.decode(): summary for key, summary in found if summary}

    def _script(self, text: str, flags: str = "") -> Any:
        return self._redis.register_script(PRELUDE.format(flags) + text)

    def _eviction(self) -> str | None:
        """The policies that evict only keys with a time to live leave the state alone."""
        with self._calling():
            policy = self._redis.info("memory").get("maxmemory_policy", "")
        if policy.startswith("allkeys"):
            return f"Redis may evict the streams: set its maxmemory-policy, {policy}, to noeviction"
        return None

    @contextmanager
    def _calling(self) -> Iterator[None]:
        if time.monotonic() < self._paused_until:
            raise StoreError("Redis does not answer")
        try:
            yield
        except (redis.RedisError, OSError) as error:
            if isinstance(error, redis.TimeoutError):
                self._paused_until = time.monotonic() + PAUSE_SECONDS
            raise StoreError(f"Redis cannot be used: {error}") from error
