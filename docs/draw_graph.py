"""The asset graph for Graphviz: python docs/draw_graph.py | dot -Tsvg > docs/images/graph.svg"""

from emobench_assets.defs.build import ASSETS
from emobench_assets.results.graph import JOURNAL_INPUTS

COLOURS = {"emobench_m": "#dbeafe", "emotionbench": "#dcfce7"}

print('digraph { rankdir=LR; nodesep=0.2; ranksep=0.3; edge [color="#8a8f98" arrowsize=0.6]')
print('node [shape=box style="rounded,filled" fontname=Helvetica fontsize=13 height=0.35 color="#8a8f98"]')
for spec in sorted((spec for asset in ASSETS for spec in asset.specs), key=lambda spec: spec.key.path):
    name = spec.key.to_user_string()
    colour = "#fdba74" if name in JOURNAL_INPUTS else COLOURS.get(spec.group_name, "#f3f4f6")
    print(f'{name} [fillcolor="{colour}"]')
    # Twenty edges into the snapshot would hide the rest.
    parents = (
        ['"every table"'] if name == "snapshot" else sorted(d.asset_key.to_user_string() for d in spec.deps)
    )
    for parent in parents:
        print(f"{parent} -> {name}")
print('"every table" [shape=plain style=""] {rank=same; "every table"; judgments} }')
