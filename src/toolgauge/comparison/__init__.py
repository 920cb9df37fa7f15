"""Compare two runs and give the gate's verdict, as records. `report/comparison/` puts them into words."""
