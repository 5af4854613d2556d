"""The account of the memory that requests hold."""

from fieldgate.engine.limits import KIB, MIB, overloaded

MEMORY_BYTES = 256 * MIB
ARRIVING_BYTES = 64 * MIB  # reading more at once would hold up the probes
SMALL_REQUEST_BYTES = 256 * KIB
SMALL_REQUEST_RESERVE = 64 * MIB


class Memory:
    """Bytes of bodies, readings and answers that are in flight."""

    def __init__(self) -> None:
        self.used = 0
        self.claimed = 0  # for the parts of bodies that are yet to arrive

    def check_room(self, more: int, request_bytes: int) -> None:
        reserve = SMALL_REQUEST_RESERVE if request_bytes <= SMALL_REQUEST_BYTES else 0
        if self.used + self.claimed + more > MEMORY_BYTES + reserve:
            raise overloaded("memory")

    def claim(self, size: int) -> None:
        """Room for a whole body, or many uploads would each get part of the way and none end."""
        self.check_room(size, size)
        if size > SMALL_REQUEST_BYTES and self.claimed > ARRIVING_BYTES:
            raise overloaded("queue")
        self.claimed += size
