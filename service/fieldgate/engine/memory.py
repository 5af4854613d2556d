"""The account of the memory that requests hold."""

from dataclasses import KW_ONLY, dataclass

from fieldgate.engine.limits import KIB, MAX_BODY_BYTES, MIB, overloaded

MEMORY_BYTES = 4 * MAX_BODY_BYTES
ARRIVING_BYTES = 64 * MIB  # reading more at once would hold up the probes
SMALL_REQUEST_BYTES = 256 * KIB
SMALL_REQUEST_RESERVE = 64 * MIB


@dataclass(slots=True)
class Memory:
    """Bytes of inputs and answers that are in flight."""

    used: int = 0  # with what is reserved
    reserved: int = 0  # for input that is yet to arrive


@dataclass(slots=True)
class Allocation:
    """One request's part of the memory."""

    memory: Memory
    _: KW_ONLY
    held: int = 0
    reserved: int = 0

    def reserve(self, size: int) -> None:
        """Room for a whole input, or many uploads would each get part of the way and none end."""
        self.hold(size)
        self.held -= size
        self.reserved += size
        self.memory.reserved += size
        if size > SMALL_REQUEST_BYTES and self.memory.reserved - size > ARRIVING_BYTES:
            raise overloaded("queue")

    def cancel_reservation(self, most: int = MEMORY_BYTES) -> None:
        size = min(most, self.reserved)
        self.reserved -= size
        self.memory.reserved -= size
        self.memory.used -= size

    def hold(self, size: int) -> None:
        """Count bytes against the memory until `release`."""
        used = self.memory.used + size
        held = self.held + size
        if used > MEMORY_BYTES and size > self.reserved:
            spare = SMALL_REQUEST_RESERVE if held <= SMALL_REQUEST_BYTES else 0
            if used - self.reserved > MEMORY_BYTES + spare:
                raise overloaded("memory")
        self.memory.used = used
        self.held = held
        if self.reserved:
            self.cancel_reservation(size)

    def release(self) -> None:
        self.memory.used -= self.held
        self.held = 0
        if self.reserved:
            self.cancel_reservation()
