"""A parabola through points with asymmetric errors: python parabola.py [FILE]

FILE has four columns: x, y, and the errors of y downwards and upwards. This prints the summary, and writes all
marginals to parabola.pdf and the chains and histograms to parabola.root.
"""

import sys
from pathlib import Path

import batpy


class Parabola(batpy.BCModel):
    def __init__(self, data):
        super().__init__("parabola")
        self.data = data
        self.add_parameter("A", 0.0, 5.0)
        self.add_parameter("B", 0.0, 1.2)
        self.add_parameter("C", -0.1, 0.1)

    def log_likelihood(self, params):
        a, b, c = params
        total = 0.0
        for i in range(len(self.data)):
            x, y = self.data[0][i], self.data[1][i]
            expected = a + b * x + c * x * x
            if y > expected:  # noqa: SIM108
                error = self.data[2][i]
            else:
                error = self.data[3][i]
            total += -0.5 * ((y - expected) / error) ** 2
        return total


if __name__ == "__main__":
    path = sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parent / "data" / "parabola.dat"
    model = Parabola(batpy.read_table(path))
    posterior = model.sample(seed=1)
    print(posterior.summary(mode=model.find_mode(seed=1)))
    posterior.report("parabola.pdf")
    posterior.save("parabola.root")
    print("\nWrote parabola.pdf and parabola.root.")
