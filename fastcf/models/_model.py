"""What every model shares: settings in `__init__`, and learned state in names that end in an underscore."""

import inspect
from dataclasses import fields
from typing import Any, ClassVar, Self

import numpy as np


class Model:
    """Base of the models. Its state is plain data, which is what gets pickled and saved."""

    _LEARNED: ClassVar[type]  # a dataclass with a field for each learned attribute

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the settings, as keyword arguments of the constructor.

        Parameters
        ----------
        deep : bool
            For scikit-learn. It changes nothing, since no setting is itself a model.

        Returns
        -------
        dict
        """
        return {name: getattr(self, name) for name in self._parameters()}

    def set_params(self, **settings: Any) -> Self:
        """Change settings. The model forgets what it learned under the old ones, and keeps other attributes.

        Parameters
        ----------
        **settings
            Arguments of the constructor.

        Returns
        -------
        self
        """
        if not settings:
            return self
        checked = type(self)(**self.get_params() | settings).get_params()
        for field in fields(self._LEARNED):
            if field.name in vars(self):
                delattr(self, field.name)
        for name, value in checked.items():
            setattr(self, name, value)
        return self

    def __repr__(self) -> str:
        parameters = self._parameters()
        settings = self._plain_settings()
        changed = [f"{name}={value!r}" for name, value in settings.items() if value != parameters[name].default]
        return f"{type(self).__name__}({', '.join(changed)})"

    @classmethod
    def _parameters(cls) -> dict[str, inspect.Parameter]:
        """The constructor's parameters, with those of its bases if it passes ``**settings`` on to them."""
        found: dict[str, inspect.Parameter] = {}
        for owner in cls.__mro__:
            if "__init__" not in vars(owner):
                continue
            _, *parameters = inspect.signature(vars(owner)["__init__"]).parameters.values()
            for parameter in parameters:
                if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                    found.setdefault(parameter.name, parameter)
            if all(parameter.kind != parameter.VAR_KEYWORD for parameter in parameters):
                break
        return found

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags  # only scikit-learn calls this

        return Tags(None, TargetTags(required=True), input_tags=InputTags(two_d_array=False, three_d_array=True))

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted

    def _plain_settings(self) -> dict[str, Any]:
        """The settings, with Python's numbers and tuples in place of NumPy's and of other sequences."""
        return {name: _plain(value) for name, value in self.get_params().items()}

    @property
    def _fitted(self) -> bool:
        first_attribute = next(iter(self._LEARNED.__annotations__))
        return hasattr(self, first_attribute)

    def _check_fitted(self) -> None:
        if not self._fitted:
            raise ValueError(f"this {type(self).__name__} is not trained; call fit first")

    def _learn(self, learned: Any) -> None:
        """Take every learned attribute from a `_LEARNED`."""
        for name, value in vars(learned).items():
            setattr(self, name, value)

    def _learned(self) -> Any:
        """The learned attributes as they are now, in a `_LEARNED`."""
        return self._LEARNED(**{field.name: getattr(self, field.name) for field in fields(self._LEARNED)})

    def _check_layout(self, learned: Any) -> None:
        """Raise ValueError if `learned` does not fit together or fit the settings. Its arrays may be unread."""
        raise NotImplementedError

    def _check_learned(self) -> None:
        """Raise ValueError if the learned attributes are not what training could have made."""
        self._check_layout(self._learned())

    @classmethod
    def _check_stored(cls, state: dict[str, Any]) -> None:
        """Check the state in a file before its arrays are read."""
        if state["learned"]:
            cls(**state["settings"])._check_layout(cls._LEARNED(**state["learned"]))

    @staticmethod
    def _from_version_1(state: dict[str, Any]) -> None:
        """Change the state in a file of format 1 to that of format 2, so that it gives the same results."""

    @staticmethod
    def _drop_training_state(learned: dict[str, Any]) -> None:
        """Empty the entries of a learned state that only further training needs."""

    def __getstate__(self) -> dict[str, Any]:
        return {"settings": self._plain_settings(), "learned": vars(self._learned()) if self._fitted else {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        type(self).__init__(self, **state["settings"])
        if missing := self.get_params().keys() - state["settings"].keys():  # today's default may not be what it had
            raise ValueError(f"the settings lack {', '.join(sorted(missing))}")
        if state["learned"]:
            self._learn(self._LEARNED(**state["learned"]))
            self._check_learned()


class CacheSource:
    """An array attribute from which the cached property named `cache` is derived.

    Assignment drops the cache. It keeps a read-only copy, because an edit in place would go unnoticed, and
    comparing contents would cost a good part of each prediction.
    """

    def __init__(self, cache: str) -> None:
        self._cache = cache

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, model: Model | None, owner: type | None = None) -> np.ndarray:
        if model is None:
            return self  # type: ignore[return-value]
        if self._name not in vars(model):
            raise AttributeError(f"this {type(model).__name__} has no {self._name}; call fit first")
        return vars(model)[self._name]

    def __set__(self, model: Model, value: np.ndarray) -> None:
        array = np.array(value, order="C")
        array.setflags(write=False)
        vars(model)[self._name] = array
        vars(model).pop(self._cache, None)

    def __delete__(self, model: Model) -> None:
        vars(model).pop(self._name, None)
        vars(model).pop(self._cache, None)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    return tuple(map(_plain, value)) if isinstance(value, list | tuple | range) else value
