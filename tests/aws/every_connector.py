"""A connector file for each type and mode, with every field. Nothing here is ever connected to."""

import json

from tests.connectors.helpers import connector

from stretto.project.schema.connector_kinds import KINDS

QUEUES = "https://sqs.eu-west-1.amazonaws.com/111122223333"
LIMIT = {"rate_limit": {"total": 100, "per_ip": 10}}
KEYED_LIMIT = {"rate_limit": {"total": 100, "per_ip": 10, "key": "context.customer", "per_key": 5}}
CONNECTIONS = {
    "aws": {
        "aws_access_key_id": "${QUEUE_KEY_ID}",
        "aws_secret_access_key": "${QUEUE_SECRET}",
        "endpoint_url": "https://sqs.eu-west-1.amazonaws.com",
    },
    "email": {
        "imap_host": "imap.example.com",
        "imap_port": 993,
        "imap_use_ssl": True,
        "imap_username": "help",
        "smtp_host": "smtp.example.com",
        "smtp_port": 587,
        "smtp_use_tls": True,
        "smtp_username": "help",
        "imap_password": "${IMAP_PASSWORD}",
        "smtp_password": "${SMTP_PASSWORD}",
        "ssl_ca_pem": "${MAIL_CA}",
    },
    "kafka": {
        "bootstrap_servers": "kafka.example.com:9093",
        "security_protocol": "SASL_SSL",
        "ssl_check_hostname": True,
        "sasl_mechanism": "SCRAM-SHA-512",
        "sasl_username": "shop",
        "sasl_password": "${KAFKA_PASSWORD}",
        "ssl_ca_pem": "${KAFKA_CA}",
    },
    "mtls": {
        "bootstrap_servers": "mtls.example.com:9094",
        "security_protocol": "SSL",
        "ssl_ca_pem": "${KAFKA_CA}",
        "ssl_cert_pem": "${MTLS_CERT}",
        "ssl_key_pem": "${MTLS_KEY}",
        "ssl_password": "${MTLS_PASSWORD}",
    },
    "postgres": {
        "host": "db.example.com",
        "port": 5432,
        "database": "shop",
        "username": "shop",
        "password": "${DB_PASSWORD}",
        "ssl_mode": "verify-full",
    },
    "twilio": {"region": "us1", "account_sid": "AC" + "0" * 32, "auth_token": "${TWILIO_AUTH_TOKEN}"},
}
_SIGNED = {"verify": {"scheme": "github", "secret": "${GH_SECRET}"}, "headers": ["X-GitHub-Event"], "raw_body": True}
_WEBSOCKET = {"streaming": True, "progress_events": True, "session_timeout": 600, "max_messages_per_session": 10}
_READ = {"max_messages": 5, "wait_time_seconds": 10, "visibility_timeout": 300, "keep_until_success": True}
_WATCHED = {"prefix": "in/", "suffix": ".pdf", "event_types": "all", "include_content": True, "max_file_size_mb": 5}
_FILTERS = {"mark_as_read": True, "filter_unread_only": True, "filter_from": "example.com", "filter_subject": "Help"}
_SENDER = {"channel": "sms", "sender": "+14155550124"}
_TEMPLATE = {"messaging_service_sid": "MG" + "0" * 32, "content_sid": "HX" + "0" * 32, "content_variables": {"1": "a"}}
_CALLS = {"transfer_numbers": ["+14155550150"], "fallback_number": "+14155550151"}
# By type and mode: the connection, and the config.
CONFIGS = {
    ("webhook", "inbound"): (None, _SIGNED | LIMIT),
    ("webhook", "sync"): (None, {"require_auth": True} | LIMIT),
    ("webhook", "outbound"): (None, {"outbound_url": "${HOOK}"}),
    ("chat", "inbound"): (None, {"auth": {"jwt": {"secret": "${JWT_SECRET}"}}}),
    ("websocket", "sync"): (None, {"require_auth": True} | _WEBSOCKET | KEYED_LIMIT),
    ("cron", "inbound"): (None, {"schedule": "0 9 * * *", "timezone": "Europe/Berlin", "prompt": "Report"}),
    ("sqs", "inbound"): ("aws", {"queue_url": f"{QUEUES}/orders"} | _READ),
    ("sqs", "outbound"): ("aws", {"queue_url": f"{QUEUES}/results.fifo", "message_group_id": "results"}),
    ("s3", "inbound"): ("aws", {"bucket_name": "inbox", "region": "eu-west-1"} | _WATCHED),
    ("stripe", "inbound"): (None, {"webhook_secret": "${STRIPE_SECRET}"}),
    ("slack", "inbound"): (None, {"signing_secret": "${SLACK_SECRET}", "bot_token": "${SLACK_TOKEN}"}),
    ("slack", "outbound"): (None, {"bot_token": "${SLACK_TOKEN}", "channel": "C0123456789"}),
    ("telegram", "inbound"): (None, {"bot_token": "${TELEGRAM_TOKEN}", "allowed_user_ids": [1]}),
    ("telegram", "outbound"): (None, {"bot_token": "${TELEGRAM_TOKEN}", "chat_id": 1}),
    ("twilio", "sync"): ("twilio", {"phone_number": "+14155550125"} | _CALLS),
    ("twilio", "inbound"): ("twilio", {"phone_number": "+14155550126"}),
    ("twilio_messaging", "inbound"): ("twilio", _SENDER),
    ("twilio_messaging", "outbound"): ("twilio", {"to": "+14155550152"} | _SENDER | _TEMPLATE),
    ("email", "inbound"): ("email", {"mailbox": "INBOX"} | _FILTERS),
    ("email", "outbound"): (
        "email",
        {"from_address": "a@example.com", "from_name": "A", "default_to": "b@example.com"},
    ),
    ("kafka", "inbound"): ("kafka", {"topic": "orders", "group_id": "desk", "auto_offset_reset": "earliest"}),
    ("kafka", "outbound"): ("mtls", {"topic": "results"}),
    ("postgres", "inbound"): ("postgres", {"channel": "rows", "parse_json_payload": False}),
    ("mcp", "sync"): (None, {"require_auth": True} | LIMIT),
    ("mcp", "inbound"): (None, {"require_auth": True} | LIMIT),
}


def every_connector(agent, voice_agent=None, **deploy):
    """The files, with `stretto.yaml`. With `vpc` in the deploy settings, Kafka and Postgres use its first bridge."""
    files = {"stretto.yaml": json.dumps({"connections": CONNECTIONS, "deploy": deploy})}
    # Without the kind that another test adds.
    ours = [(type, mode) for type, modes in KINDS.items() for mode in modes if modes[mode].startswith("stretto.")]
    for type, mode in ours:
        connection, config = CONFIGS[type, mode]
        if linked := voice_agent if type == "twilio" else agent:
            ((name, text),) = connector(f"{type}-{mode}", type, mode, [linked], **config).items()
            text += f"connection: {connection}\n" if connection else ""
            text += (
                f"bridge: {deploy['vpc']['bridges'][0]}\n" if "vpc" in deploy and type in ("kafka", "postgres") else ""
            )
            files[name] = text
    link, signed = {"name": agent, "outbound": {"usage": "approvals"}}, CONFIGS["slack", "inbound"][1]
    return files | connector("approvals", "slack", "outbound", [link], channel="C0123456789", **signed)
