"""How often a question gives something for what is present, and nothing for what is absent.

The things are in `matches.toml`. The constants were chosen on `coco-val`, `flickr8k` and
`egoshots`. Needs STILLERY_DATA.
"""

import argparse
import os
import tempfile
import tomllib
from pathlib import Path

import stillery


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="work here, and reuse its stores next time")
    options = parser.parse_args()
    sets = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
    absent = sets.pop("absent")
    with tempfile.TemporaryDirectory() as temporary:
        for name, things in sets.items():
            if not (store := Path(options.keep or temporary) / name).exists():
                stillery.run(Path(os.environ["STILLERY_DATA"]) / name, store)
            lists = {
                "present": things["present"],
                "absent": [text for text in absent if text not in things.get("unsure", [])],
                "everyday absent": things["everyday_absent"],
            }
            for kind, texts in lists.items():
                is_there = kind == "present"
                wrong = [t for t in texts if bool(stillery.summarize(store, t)) != is_there]
                right = len(texts) - len(wrong)
                print(f"{name:13} {kind:15} {right} of {len(texts)}  {', '.join(wrong)}")


if __name__ == "__main__":
    main()
