from toolgauge import store
from toolgauge.config import Config
from toolgauge.folder import EXAMPLES, Folder
from toolgauge.plan import load_plans


def generate(config: Config, folder: Folder) -> None:
    examples = (example for plan in load_plans(config).values() for example in plan.examples(config.seeds))
    store.write_rows(folder / EXAMPLES, store.EXAMPLE_SCHEMA, {}, map(store.example_row, examples))
