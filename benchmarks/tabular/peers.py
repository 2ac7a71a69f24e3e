"""The models that a search is compared with. Each has the same training and validation rows."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import plain
import torch
from harness import held_out, tensors

from ant_nas.config.problem import Problem
from ant_nas.data.rows import Rows
from ant_nas.predictor.scoring import likelihood_for


@dataclass(frozen=True)
class Splits:
    """The search's own splits, with the columns as the file has them. Quantities are standardised."""

    problem: Problem
    frame: pd.DataFrame

    @classmethod
    def of(cls, problem: Problem, file: Path) -> "Splits":
        frame = pd.read_csv(file).drop(columns=list(problem.data.preprocessing.targets.columns))
        texts = frame.columns.difference(frame.select_dtypes("number").columns)
        frame[texts] = frame[texts].fillna("missing").astype("category")
        return cls(problem, frame)

    @property
    def is_regression(self) -> bool:
        return self.problem.data.train.y.is_floating_point()

    @property
    def categorical(self) -> list[str]:
        return list(self.frame.select_dtypes("category"))

    @property
    def train(self) -> tuple[pd.DataFrame, np.ndarray]:
        return self._part(self.problem.data.train)

    @property
    def validation(self) -> tuple[pd.DataFrame, np.ndarray]:
        return self._part(*held_out(self.problem.data))

    @property
    def test(self) -> pd.DataFrame:
        return self._part(self.problem.test)[0]

    def _part(self, *splits: Rows) -> tuple[pd.DataFrame, np.ndarray]:
        index = torch.cat([rows.index for rows in splits]).numpy()
        return self.frame.iloc[index], torch.cat([rows.y for rows in splits]).numpy()


def lightgbm(splits: Splits, **options: object) -> np.ndarray:
    """Its defaults, but with half the rate and up to 2,000 rounds."""
    import lightgbm

    x, y = splits.train
    held_x, held_y = splits.validation

    def fitted(kind: type, y: np.ndarray, held_y: np.ndarray):
        model = kind(
            n_estimators=2000, learning_rate=0.05, n_jobs=torch.get_num_threads(), verbose=-1, **options
        )
        weighted = {"eval_class_weight": [options["class_weight"]]} if "class_weight" in options else {}
        stopping = lightgbm.early_stopping(50, verbose=False)
        return model.fit(x, y, eval_X=held_x, eval_y=held_y, callbacks=[stopping], **weighted)

    if not splits.is_regression:
        return fitted(lightgbm.LGBMClassifier, y, held_y).predict_proba(splits.test)
    models = [fitted(lightgbm.LGBMRegressor, *columns) for columns in zip(y.T, held_y.T, strict=True)]
    return np.stack([model.predict(splits.test) for model in models], axis=1)


def catboost(splits: Splits) -> np.ndarray:
    import catboost

    x, y = splits.train
    held_x, held_y = splits.validation

    def fitted(kind: type, y: np.ndarray, held_y: np.ndarray):
        model = kind(thread_count=torch.get_num_threads(), verbose=False, allow_writing_files=False)
        return model.fit(
            x, y, cat_features=splits.categorical, eval_set=(held_x, held_y), early_stopping_rounds=100
        )

    if not splits.is_regression:
        return fitted(catboost.CatBoostClassifier, y, held_y).predict_proba(splits.test)
    models = [fitted(catboost.CatBoostRegressor, *columns) for columns in zip(y.T, held_y.T, strict=True)]
    return np.stack([model.predict(splits.test) for model in models], axis=1)


def realmlp(splits: Splits) -> np.ndarray:
    return fitted_realmlp(splits)(splits.test)


def fitted_realmlp(splits: Splits) -> Callable[[pd.DataFrame], np.ndarray]:
    """It takes no missing numbers, so those get the median and a flag."""
    import pytabkit

    x, y = splits.train
    held_x, held_y = splits.validation
    gappy = list(splits.frame.columns[splits.frame.isna().any()])

    def filled(frame: pd.DataFrame) -> pd.DataFrame:
        flags = frame[gappy].isna().astype(float).add_suffix(" is missing")
        return frame.fillna(x[gappy].median()).join(flags)

    kind = pytabkit.RealMLP_TD_Regressor if splits.is_regression else pytabkit.RealMLP_TD_Classifier
    model = kind(device="cpu", random_state=0, n_threads=torch.get_num_threads(), verbosity=0)
    model.fit(filled(x), y, filled(held_x), held_y, cat_col_names=splits.categorical)
    if splits.is_regression:
        return lambda frame: model.predict(filled(frame)).reshape(len(frame), -1)
    return lambda frame: model.predict_proba(filled(frame))


def mlp(splits: Splits) -> np.ndarray:
    data = splits.problem.data
    n_outputs = likelihood_for(data.preprocessing).n_outputs
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    network = plain.tuned_mlp(tensors(data.train), tensors(*held_out(data)), n_outputs)
    return plain.predict(network, tensors(splits.problem.test)[0]).numpy()


PEERS: dict[str, Callable[[Splits], np.ndarray]] = {
    "LightGBM": lightgbm,
    "CatBoost": catboost,
    "RealMLP": realmlp,
    "MLP": mlp,
}


def peer_error(peer: str, problem: Problem, file: Path) -> float:
    """The test error, or the mean squared error in the targets' own units."""
    predictions = torch.as_tensor(PEERS[peer](Splits.of(problem, file)))
    return likelihood_for(problem.data.preprocessing).errors(predictions, problem.test.y).mean().item()
