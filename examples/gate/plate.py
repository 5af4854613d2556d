"""Stands in for your own recordings: a 12×20 array of thermometers on a 0.2 m × 0.12 m plate.

Its edges are held at temperatures that drift, so that ∇²T = 0 inside. Writes plate.npz, with 1,500
frames from 150 runs; more.npy, with 500 later ones; and broken.csv, in which one sensor reads low.
"""

import numpy as np

rng = np.random.default_rng(0)
y, x = np.meshgrid(np.linspace(-0.6, 0.6, 12), np.linspace(-1, 1, 20), indexing="ij")
powers = np.array([(x + 1j * y) ** k for k in range(4)])
solutions = np.concatenate([powers.real, powers.imag[1:]])

weights = rng.normal(size=(2001, len(solutions)))
hot_side = rng.choice(["left", "right"], len(weights))
weights[:, 1] += np.where(hot_side == "right", 3, -3)
frames = 40 + 2 * np.tensordot(weights, solutions, 1) + rng.normal(0, 0.005, (len(weights), 12, 20))

np.savez("plate.npz", celsius=frames[:1500], hot_side=hot_side[:1500], run=np.arange(1500) // 10)
np.save("more.npy", frames[1500:2000])
frames[-1, 4, 13] -= 3
np.savetxt("broken.csv", frames[-1], "%.3f", ",")
