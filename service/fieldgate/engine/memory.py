"""The account of the memory that requests hold."""

from fieldgate.engine.limits import KIB, MIB, overloaded

MEMORY_BYTES = 256 * MIB
ARRIVING_BYTES = 64 * MIB  # reading more at once would hold up the probes
SMALL_REQUEST_BYTES = 256 * KIB
SMALL_REQUEST_RESERVE = 64 * MIB


class Memory:
    """Bytes of inputs and answers that are in flight."""

    def __init__(self) -> None:
        self.used = 0
        self.reserved = 0  # for input that is yet to arrive

    def check_room(self, more: int, request_bytes: int) -> None:
        reserve = SMALL_REQUEST_RESERVE if request_bytes <= SMALL_REQUEST_BYTES else 0
        if self.used + self.reserved + more > MEMORY_BYTES + reserve:
            raise overloaded("memory")


class Allocation:
    """One request's part of the memory."""

    __slots__ = ("_memory", "_reserved", "used")

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self.used = self._reserved = 0

    def reserve(self, size: int) -> None:
        """Room for a whole input, or many uploads would each get part of the way and none end."""
        self._memory.check_room(size, size)
        if size > SMALL_REQUEST_BYTES and self._memory.reserved > ARRIVING_BYTES:
            raise overloaded("queue")
        self._memory.reserved += size
        self._reserved += size

    def cancel_reservation(self) -> None:
        self._memory.reserved -= self._reserved
        self._reserved = 0

    def hold(self, size: int) -> None:
        """Count bytes against the memory until `release`."""
        memory, reserved = self._memory, self._reserved
        if size > reserved:
            memory.check_room(size - reserved, self.used + size)
        else:
            reserved = size
        self._reserved -= reserved
        memory.reserved -= reserved
        self.used += size
        memory.used += size

    def release(self) -> None:
        self._memory.reserved -= self._reserved
        self._memory.used -= self.used
        self.used = self._reserved = 0
