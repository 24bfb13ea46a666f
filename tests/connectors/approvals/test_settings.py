from tests.connectors.email.helpers import mail
from tests.connectors.helpers import connector
from tests.project.helpers import Lint, agent, build

from stretto.connectors import kind
from stretto.connectors.email import threads
from stretto.connectors.email.addresses import Address
from stretto.connectors.email.mime import Part
from stretto_infra import blueprint

LINK = {"name": "first", "outbound": {"usage": "approvals"}}
AGENTS = "mode: outbound\nagents: [{name: first, outbound: {usage: approvals}}]\n"
SLACK = "type: slack\n" + AGENTS + "config: {bot_token: '${BOT}', "
MAIL = "type: email\n" + AGENTS + "config: {smtp_host: mail.test, from_address: a@x.test"
NOTE = (3, "note", "has no `approval`")
MISTAKES = {
    "chat": (
        "type: telegram\n" + AGENTS + "config: {bot_token: '${BOT}', chat_id: 1}",
        (3, "error", "slack, email or"),
        NOTE,
    ),
    "unsigned": (SLACK + "channel: C1}", NOTE, (4, "error", "Add `signing_secret`")),
    "nowhere": (SLACK + "signing_secret: '${SIGNING}'}", (3, "error", "`config.channel`"), NOTE),
    "names": (SLACK + "signing_secret: '${SIGNING}', channel: C1, approvers: [ann]}", (4, "error", "member id")),
    "idle": (SLACK.replace(", outbound: {usage: approvals}", "") + "approvers: U1}", (4, "error", "usage: approvals")),
    "nobody": (MAIL + "}", (3, "error", "`config.default_to`"), NOTE),
    "crowd": (MAIL + f", default_to: {[f'a{n}@x.test' for n in range(21)]}}}", NOTE, (4, "error", "up to 20")),
    "plain": ("type: webhook\n" + AGENTS + "config: {outbound_url: 'http://x.test'}", NOTE, (4, "warning", "https")),
}


def test_each_mistake_in_an_approvals_link_is_named(tmp_path):
    lint = Lint(tmp_path, agent("first"), {f"connectors/{key}.yaml": text for key, (text, *_) in MISTAKES.items()})
    for key, (_, *expected) in MISTAKES.items():
        lint.expect(f"connectors/{key}.yaml", *expected)


def test_only_a_project_with_such_a_link_has_the_function_which_gets_only_the_signing_secret(tmp_path):
    config = {"bot_token": "${BOT}", "signing_secret": "${SIGNING}", "channel": "C1"}
    files = connector("asks", "slack", "outbound", [LINK], **config) | connector("tells", "slack", "outbound", **config)
    asks, tells = map(kind.of, build(tmp_path, agent("first"), files).connectors)

    assert [asks.variables_in(name) for name in ("deliver", "decide", "trigger")] == [["BOT"], ["SIGNING"], []]
    assert tells.variables() == ["BOT"]
    for each, has_it in ((asks, True), (tells, False)):
        names = {function.name for function in blueprint.functions_of(False, [each])}
        assert ("decide" in names, "decide" in blueprint.routes([each]).values()) == (has_it, has_it)


def test_a_reply_or_bounce_that_may_quote_a_link_starts_no_run():
    asked = threads.approval_id("seed", Address("", "help@shop.test"))
    mails = (mail(In_Reply_To=asked), mail(text=f"Undeliverable:\nMessage-ID: {asked}"), mail())
    assert [threads.is_echo(Part(bytes(each))) for each in mails] == [True, True, False]
