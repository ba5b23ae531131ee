"""Every built-in method, by its name in data modules."""

from ai_eval.evaluators import embedding, judge, limits, numeric, schemas, snapshots, structured, text
from ai_eval.evaluators.method import Method

METHODS = {
    each.name: each
    for family in (text, structured, schemas, numeric, embedding, limits, judge, snapshots)
    for each in vars(family).values()
    if isinstance(each, Method)
}
