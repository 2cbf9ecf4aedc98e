"""A migration operation that spares Django from rebuilding its models after every small step."""

from typing import Any

from django.db import migrations
from django.db.migrations.operations.base import Operation
from django.db.migrations.state import ProjectState


class Batch(migrations.SeparateDatabaseAndState):
    """Runs operations that do not depend on each other, and rebuilds the models once for them all.

    None of them may make SQLite copy a table. Indexes and nullable columns are safe.
    """

    def __init__(self, *operations: Operation, state_only: bool = False) -> None:
        super().__init__([] if state_only else operations, operations)

    def state_forwards(self, app_label: str, state: ProjectState) -> None:
        state.clear_delayed_apps_cache()
        super().state_forwards(app_label, state)

    def database_forwards(self, *args: Any, **options: Any) -> None:
        for operation in self.database_operations:
            operation.database_forwards(*args, **options)

    def database_backwards(self, *args: Any, **options: Any) -> None:
        for operation in reversed(self.database_operations):
            operation.database_backwards(*args, **options)
