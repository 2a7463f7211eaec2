"""Write a run to a ROOT file, and read it back: as a result, as a tree and as a histogram.

In ROOT itself: root line.root, then line_mcmc->Draw("slope:offset").
"""

import numpy as np
import uproot

import batpy

x, y = np.arange(5.0), np.array([1.2, 2.9, 5.3, 6.8, 9.1])
ranges = {"offset": (-10, 10), "slope": (0, 5)}
fitter = batpy.BCGraphFitter(lambda x, offset, slope: offset + slope * x, (x, y, 0.3), ranges, name="line")
fitter.sample(seed=1).save("line.root")

print("The whole result:", repr(batpy.load("line.root").marginal("slope")))

chains = batpy.read_table("line.root", "line_mcmc")
print(f"The tree: {len(chains):,} rows of {', '.join(chains.names)}")
print(f"P(slope > 2) = {np.mean(chains['slope'] > 2):.3f}")

with uproot.open("line.root") as file:
    print("Objects:", file.classnames(cycle=False))
    counts, edges = file["h1_line_parameter_slope"].to_numpy()
print(f"The fullest bin of the slope starts at {edges[counts.argmax()]:.3f}")
