"""Heights recorded without sex: which estimated group is the women?

In a simulated academy one cadet in five is a woman, and the women are shorter. Either fact could
name the fitted groups, and in large samples they agree. In small ones a fit often finds a few very
tall cadets and lumps everyone else together, women included. Sorting by height then still calls
the shorter group "women", and so reports the smallest error. Sorting by size reports the largest.
Latent labels ask which fitted group is most like the women who were actually drawn.

python examples/heights.py [FIGURE.png]
"""

import sys

import unswitch as us

academy = us.Mixture(
    us.families.Normal(shared_variance=True), weight=[0.2, 0.8], mean=[166, 178], variance=7**2
)
found = us.study(
    academy,
    n=[50, 200, 800, 3200],
    replicates=2000,
    schemes=["order", "weight", "risk", "latent"],
    rng=1,
)

women = found.summary().xs("mean[0]", level="parameter")
print(*found.statements(), sep="\n")
print("\nThe women's mean height, in cm")
columns = ["bias", "sd", "mean_se", "coverage", "asymptotic_sd", "complete_sd"]
print(women[columns].round(2).to_string())
print("\nThe share of replicates labelled as the latent scheme does")
print(found.agreement()["latent"].unstack())
found.plot().savefig(sys.argv[1] if len(sys.argv) > 1 else "heights.png", dpi=150)
