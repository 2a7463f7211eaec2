"""Material flow analysis from a table: `sheet` and `entries` read it, `model` builds the balances."""

from batpy.reconciliation.flows.model import BCMaterialFlow

__all__ = ["BCMaterialFlow"]
