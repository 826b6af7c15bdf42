"""What a ranking means, in plain words."""

import pandas as pd

from mubench._benchmark.jobs import OK

_MARGIN = 0.1  # of the balanced score, over the best control
_NEARLY = 0.9


def recommend(table: pd.DataFrame, ranking: pd.DataFrame) -> str:
    """Advice from a table and its balanced ranking of pipelines."""
    methods, controls = ranking[~ranking["control"]], ranking[ranking["control"]]
    beaten = ~(methods["score"] < controls["score"].max() + _MARGIN)
    sound = methods[methods["informative"] & methods["score"].notna() & beaten]
    failed = methods[methods["status"] != OK]
    if sound.empty:
        sentences = ["No pipeline is clearly better than the controls, so none can be recommended."]
        if len(failed) < len(methods):
            sentences.append("Check that the modalities hold the same kinds of cells, with enough counts.")
    else:
        sentences = _about_the_best(table, sound)
    if len(failed):
        sentences.append(f"{len(failed)} of {len(methods)} pipelines gave no result; the table has the reasons.")
    return " ".join(sentences)


def _about_the_best(table: pd.DataFrame, sound: pd.DataFrame) -> list[str]:
    name, best = sound.index[0], sound.iloc[0]
    values = table[table["pipeline"] == name].groupby("metric")["value"].mean().dropna()
    sentences = [f"Use {name}: it has the best overall score, {best['score']:.2f} of 1."]
    if "accuracy" in values:
        sentences.append(f"It labels {values['accuracy']:.0%} of the cells correctly.")
    if "foscttm" in values:
        error = table.loc[(table["pipeline"] == name) & (table["metric"] == "foscttm"), "standard_error"].max()
        share = f"{values['foscttm']:.1%}" + ("" if pd.isna(error) else f" (sampled, ±{error:.2%})")
        sentences.append(f"On average {share} of cells lie closer than a cell's partner (chance: 50%).")
    if table["task"].eq("unpaired").all() and not {"accuracy", "foscttm"} & set(values.index):
        sentences.append("Without pairs or the ATAC cells' types, no score can show that the right cells were matched.")
    if len(rivals := sound[sound["embedding"] != best["embedding"]]):
        second = rivals.iloc[0]
        if pd.isna(second["p_value"]):
            verdict = "run several seeds or data sets to test the difference"
        else:
            verdict = f"the difference is {'' if second['significance'] else 'not '}significant"
            verdict += f" (p = {second['p_value']:.2g})"
        sentences.append(f"The next embedding is in {rivals.index[0]}, with {second['score']:.2f}; {verdict}.")
    quick = sound[(sound["score"] >= _NEARLY * best["score"]) & (sound["seconds"] < best["seconds"] / 2)]
    if len(quick) and best["seconds"] >= 10:
        sentences.append(
            f"{quick.index[0]} is nearly as good, in {quick['seconds'].iloc[0]:.0f} s against {best['seconds']:.0f} s."
        )
    if best["supervised"]:
        sentences.append(f"{name} learns from the reference's labels, which flatters scores that use them.")
        if len(others := sound[~sound["supervised"]]):
            sentences.append(f"The best that does not is {others.index[0]}.")
    return sentences
