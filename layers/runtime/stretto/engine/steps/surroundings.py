"""What a guardrail's check may ask of its run."""

from dataclasses import dataclass
from typing import Any

from stretto.engine.core import user_calls
from stretto.engine.core.execution import Execution, UserError
from stretto.engine.steps import consulting, metering, middleware
from stretto.guardrails import custom
from stretto.guardrails.verdicts import Unavailable
from stretto.models.protocol import ChatFailure
from stretto.project import user_code


@dataclass
class RunSurroundings:
    execution: Execution
    position: str
    purpose: str
    user_input: str

    @property
    def system_prompt(self) -> str:
        prepared = self.execution.state.prepared
        return prepared.system_prompt if prepared else self.execution.config.system_prompt or ""

    def ask_model(self, model: str | None, instructions: str, text: str) -> str:
        answer = consulting.consult(self.execution, self.purpose, model, instructions, text)
        if isinstance(answer, ChatFailure):
            raise Unavailable(answer.message)
        return answer

    def call_provider(self, operation: str, request: dict[str, Any]) -> dict[str, Any]:
        def attempt(_seconds: float) -> dict[str, Any] | ChatFailure:
            with metering.allowance(self.execution) as allowed:
                return allowed.call(self.purpose, operation, request)

        # The model function does the retrying, within its own deadline.
        answer = consulting.persist(self.execution, attempt, attempts=1)
        if isinstance(answer, ChatFailure):
            raise Unavailable(answer.message)
        return answer

    def call_custom(self, name: str, text: str) -> object:
        self.execution.reserve()
        self.execution.commit()
        check = user_code.agent_module("guardrails", name).check
        try:
            result = middleware.call_with_context(self.execution, f"guardrail.{name}", self.position, check, text)
            with user_calls.converting(self.execution, f"guardrail.{name}", self.position):
                return custom.storable(result)
        except UserError as error:
            raise error.__cause__ if isinstance(error.__cause__, Exception) else error from None
