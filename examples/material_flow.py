"""An invented copper cycle. `batpy reconcile copper.csv --uncertainty sd` does the same from the shell."""

from pathlib import Path

import batpy

Path("copper.csv").write_text("""\
name,from,to,type,value,uncertainty,min,mode,max,formula,unit
ore,Mine,Smelter,,820,40,,,,,kt
imports,Abroad,Smelter,,,,100,150,260,,kt
slag,Smelter,Tailings,,55,20%,,,,,kt
metal,Smelter,Factory,,1150,30,,,,,kt
metal,Smelter,Factory,,1120,50,,,,,kt
goods,Factory,Use,,,,,,,,kt
exports,Factory,Exports,,300,15,,,,,kt
new scrap,Factory,Recycling,,,,,,,,kt
scrap rate,Factory,Recycling,coefficient,,,0.05,0.08,0.12,,
old scrap,Use,Recycling,,,,120,,220,,kt
discards,Use,Landfill,,150,30,,,,,kt
growth,Use,,stock change,420,60,,,,,kt
secondary,Recycling,Smelter,,235,12,,,,,kt
losses,Recycling,Landfill,,,,,,,,kt
recycled share,,,ratio,,,,,,secondary / metal,
""")

flows = batpy.BCMaterialFlow("copper.csv", uncertainty="sd").reconcile(seed=1)
print(flows.summary())
flows.save("copper_reconciled.csv")
flows.plot().savefig("copper.png")
