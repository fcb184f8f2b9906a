"""The base class of pydantic models whose keys are part of a file format or of the command line."""

from typing import Any

from pydantic import BaseModel, ConfigDict


class StoredModel(BaseModel):
    """Every field declares its external key as `Field(alias=...)`, so renaming the field cannot change a format."""

    model_config = ConfigDict(frozen=True, validate_by_name=True, validate_by_alias=True, serialize_by_alias=True)

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        super().__pydantic_init_subclass__(**options)
        if missing := [name for name, field in cls.model_fields.items() if field.alias is None]:
            raise TypeError(
                f"{cls.__name__}.{missing[0]} must declare its stored key: Annotated[..., Field(alias=...)]"
            )

    @classmethod
    def get_field_names(cls) -> dict[str, str]:
        """Return the Python field name for each external key."""
        return {str(field.alias): name for name, field in cls.model_fields.items()}
