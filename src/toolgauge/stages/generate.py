from toolgauge import store
from toolgauge.config import Config
from toolgauge.console import notice
from toolgauge.folder import EXAMPLES, Folder
from toolgauge.plan import load_plans, unselected


def generate(config: Config, folder: Folder) -> None:
    plans = load_plans(config).values()
    if unused := unselected(config):
        notice(f"Not selected, so their settings are unused: {', '.join(unused)}.")
    for plan in plans:
        if plan.size < (plan.natural_size or 0):
            notice(
                f"{plan.name}: taking {plan.size} of {plan.natural_size}; task.{plan.name}.num_examples=null takes all."
            )
    examples = (example for plan in plans for example in plan.examples(config.seeds))
    store.write_rows(folder / EXAMPLES, store.EXAMPLE_SCHEMA, {}, map(store.example_row, examples))
