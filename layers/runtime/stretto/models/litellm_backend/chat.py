"""Makes one attempt at a chat reply through LiteLLM. The worker decides whether to retry."""

from stretto.models import history, media, prices, thinking
from stretto.models.function import deadline
from stretto.models.litellm_backend import failures, hooks, replies, streaming, targets
from stretto.models.litellm_backend.library import convert_url_to_base64, litellm
from stretto.models.litellm_backend.settings import choose
from stretto.models.protocol import MAX_ATTEMPT_SECONDS, ChatFailure, ChatReply, ChatRequest, Json
from stretto.models.schemas.offers import Tools


def chat(request: ChatRequest) -> ChatReply | ChatFailure:
    try:
        too_late = f"The request timed out after {request.timeout:.3g} s"
        with streaming.to(request.stream_to) as stream, deadline.after(request.timeout, too_late):
            return _Attempt(request, stream).reply()
    except replies.Malformed as error:
        return ChatFailure("provider", f"The provider's reply is malformed: {error}")
    except Exception as error:
        return failures.give_up(error)


class _Attempt:
    """Sends a request. If the provider refuses an optional part, sends it again without that part."""

    def __init__(self, request: ChatRequest, stream: streaming.Stream) -> None:
        self.request, self.stream = request, stream
        self.target = targets.ready(request.model)
        if request.priced is not None:
            prices.require(request.model, request.priced, self.target.has_price)
        self.settings = choose(request, self.target)
        self.tools = Tools(request.tools, self.target.dialect)
        self.wire_format = self.target.wire_format(request.tools, self.settings.parameters.get("reasoning_effort"))
        self.replays_reasoning = any(thinking.AUTHOR in message for message in request.messages)
        # The files in the latest request, and the digests of those that have been left out.
        self.files: list[media.File] = []
        self.refused_files: set[str] = set()

    def reply(self) -> ChatReply:
        while True:
            try:
                return self._send()
            except media.Unreadable as unreadable:
                if unreadable.file.is_needed:
                    raise
                self.refused_files.add(unreadable.file.digest)
            except Exception as error:
                # A second reply would be shown as the rest of the first.
                if self.stream.has_shown or not self._leave_out_cause(error):
                    raise

    def _leave_out_cause(self, error: Exception) -> bool:
        settings, reason = self.settings, failures.summary(error)
        if "temperature" in settings.parameters and failures.refuses_temperature(error):
            del settings.parameters["temperature"]
            settings.notes.append(f"temperature was left out: {reason}")
        elif self.replays_reasoning and failures.refuses_signature(error):
            self.replays_reasoning = False
            settings.notes.append(f"earlier reasoning was left out: {reason}")
        elif failures.refuses_file(error) and (files := media.suspects(self.files, reason)):
            self.refused_files.update(file.digest for file in files)
            settings.notes.append(f"a file was refused: {failures.describe(error).message}")
        elif "response_format" in settings.parameters and failures.may_be_about_the_request(error):
            del settings.parameters["response_format"]
            settings.notes.append(f"output_schema was sent only in the prompt: {reason}")
        elif settings.reasoning and failures.refuses_reasoning(error):
            raise settings.refused(f"({reason})") from None
        else:
            return False
        return True

    def _send(self) -> ChatReply:
        target, definitions = self.target, self._definitions()
        messages = history.private_copy(self.request.messages)
        self.files, file_notes = media.fit(messages, target.media_limits(self.wire_format), self.refused_files)
        _resolve_links(messages, target.provider)
        messages = history.for_model(messages, target.id, self.tools, with_reasoning=self.replays_reasoning)
        messages = thinking.still_valid(messages, definitions)
        binding = thinking.binding(messages, definitions) if target.is_claude else None
        orders = thinking.take_orders(messages)
        settings = self.settings.for_conversation(messages, target)
        if target.takes_cache_markers:
            history.mark_for_caching(messages, self.request)
        with hooks.watching(self.files, orders, settings) as seen:
            reply = self._complete(messages, definitions, settings.parameters, seen)
        for call in reply.message.get("tool_calls", ()):
            call["function"]["arguments"] = self.tools.from_model(**call["function"])
        if "thinking_blocks" in reply.message:
            marks = {thinking.BOUND_TO: binding, thinking.ORDER: thinking.order_of(seen.response)}
            reply.message |= {name: value for name, value in marks.items() if value}
        if self.refused_files:
            reply.message[media.REFUSED] = sorted(self.refused_files)
        reply.notes = [*settings.notes, *seen.notes, *file_notes, *self.stream.notes] or None
        return reply

    def _definitions(self) -> list[Json]:
        definitions = history.private_copy(self.tools.definitions)
        # Unless told not to, the Responses API makes a schema strict, and so every optional parameter required.
        for tool in definitions if self.wire_format == "responses" else ():
            tool["function"]["strict"] = False
        return definitions

    def _complete(self, messages: list[Json], tools: list[Json], parameters: Json, seen: hooks.Watch) -> ChatReply:
        try:
            response = litellm.completion(
                model=self.request.model,
                messages=messages,
                tools=tools or None,
                # Never reached before our own deadline. LiteLLM keeps a client per value, so it is a constant.
                timeout=MAX_ATTEMPT_SECONDS,
                num_retries=0,
                max_retries=0,
                **parameters,
            )
            return replies.read(response, seen.response, self.target, self.request.turn)
        except Exception:
            if unfinished := replies.without_message(seen.response, self.target):
                return unfinished
            raise


def _resolve_links(messages: list[Json], provider: str) -> None:
    """Rewrite files that are given by URL. LiteLLM would pass these providers the URL as the id of an upload."""
    for message in messages:
        for block in message["content"] if isinstance(message.get("content"), list) else ():
            if not (file := block.get("file", {})).get("file_id", "").startswith(("http://", "https://")):
                continue
            if provider == "anthropic":
                block["file"] = {"file_id": file["file_id"]}
            elif provider in ("openai", "azure"):
                data = convert_url_to_base64(file["file_id"]).partition(";base64,")[2]
                block["file"] = {"file_data": f"data:{file['format']};base64,{data}", "filename": file["filename"]}
