"""What the terminal and the report show of an answer."""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from closedform.verdict.tables import for_display


@dataclass
class Display:
    """An answer, rounded and cut to what a reader wants.

    Attributes
    ----------
    names : list of str
        The variables, without those that the factory lists in ``model.auxiliary``.
    forms : dict
        Texts such as ``Beta(5, 9)``, for the variables that have a short one.
    exact : list of str
        The lines about the exact posterior; none if there is none.
    table, remarks
        The summary as text cells, and what a reader should know about its rows.
    text : str
        The summary for the terminal, with the verdict if there is one.
    """

    names: list[str]
    forms: dict[str, str]
    exact: list[str]
    table: pd.DataFrame
    remarks: list[str]
    text: str


def arrange(model: Any, posterior: Any, comparison: Any) -> Display:
    """Lay out the exact posterior, the comparison or both."""
    hidden = getattr(model, "auxiliary", ())
    names = [each.name for each in model.free_RVs + model.deterministics if each.name not in hidden]
    forms, exact = {}, []
    if posterior is not None:
        free = [name for name in posterior.variables if name not in hidden]
        forms = {name: str(posterior[name]) for name in free if posterior[name].family}
        forms = {name: form for name, form in forms.items() if len(form) < 200}
        exact = ["Exact posterior" + ("" if comparison else f" ({posterior.method})")]
        exact += [f"  {name} ~ {form}" for name, form in forms.items()]
        if posterior.log_evidence is not None:
            exact.append(f"  log evidence = {posterior.log_evidence:.10g}")
    if comparison:
        if hidden:
            kept = [each for each in comparison.quantities if each.name not in hidden]
            comparison = replace(comparison, quantities=kept or comparison.quantities)
        table, remarks = for_display(comparison.table)
        text = str(comparison)
    else:
        table, remarks = for_display(posterior.summary(names))
        if drawn := [name for name in names if not posterior[name].exact]:
            remarks.append(f"(From independent draws, so not exact: {', '.join(drawn)})")
        text = "\n".join([table.to_string(), *remarks]) if len(table) else ""
    text, *remarks = (each.replace(".table has", "--json has") for each in (text, *remarks))
    return Display(names, forms, exact, table, remarks, text)
