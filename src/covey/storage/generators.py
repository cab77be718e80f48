"""NumPy's random generators as plain values, so that a loaded model refits as the saved one would."""

from typing import Any

import numpy as np

_BIT_GENERATORS = {name: getattr(np.random, name) for name in ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")}


def generator_state(generator: np.random.Generator | np.random.RandomState) -> dict[str, Any]:
    if isinstance(generator, np.random.RandomState):
        return {"legacy": True, "bits": generator.get_state(legacy=False), "seeds": None}
    seeds = generator.bit_generator.seed_seq  # `spawn` draws on these, not on the bits
    return {"legacy": False, "bits": generator.bit_generator.state, "seeds": getattr(seeds, "state", None)}


def make_generator(state: dict[str, Any]) -> np.random.Generator | np.random.RandomState:
    bits = state["bits"]
    seeds = state["seeds"] or {}
    # NumPy takes these on trust, as places in its buffers and as a size to allocate.
    places = {624: bits["state"].get("pos", 0), 4: bits.get("buffer_pos", 0), 1024: seeds.get("pool_size", 0)}
    if not all(0 <= place <= most for most, place in places.items()):
        raise ValueError("a random generator's state is out of range")
    source = _BIT_GENERATORS[bits["bit_generator"]](np.random.SeedSequence(**seeds))
    if state["legacy"]:
        generator = np.random.RandomState(source)
        generator.set_state(bits)
        return generator
    source.state = bits
    return np.random.Generator(source)
