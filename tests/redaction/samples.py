"""Made-up secrets in the forms that tools give them, and ordinary data that looks like them."""

import json
import random
import string


def generated(length, alphabet=string.ascii_letters + string.digits):
    """Keys are made here, and not written out, so that no scanner takes this file for a leak."""
    return "".join(random.Random(length).choices(alphabet, k=length))


KEY, HEX, WEAK = generated(28), generated(32, "0123456789abcdef"), "sunshine"

_NAMES = """api_key apiKey APIKey x-api-key access_token refreshToken id_token client_secret secret SecretString
    SecretAccessKey private_key connectionString password_confirmation new_password DB_PASS PGPASSWORD
    OPENAI_API_KEY_2 OPENAI_API_KEY_WORK SECRET_KEY_BASE github_token token authorization credentials license_key
    card_token passphrase pwd spring.datasource.password"""
_TEXTS = [
    "PORT=1\nDB_PASSWORD=%s\nHOST=db",
    'export STRIPE_KEY="%s"',
    "MAPS_KEY=%s",
    "API_TOKEN='%s' ./deploy",
    "db:\r\n  password: %s\r\n  port: 5432",
    "api_keys:\n  - first-0aB1cD2eF3gH\n  - %s\n",
    "token: |\n  %s\n",
    "env:\n  - name: DB_PASSWORD\n    value: %s",
    "[default]\naws_secret_access_key = %s",
    "{'api_key': '%s', 'region': 'eu'}",
    "Client(api_key='%s')",
    "settings['secret'] = \"%s\"",
    "{ apiKey: `%s` }",
    "'password' => '%s',",
    "Server=db;User Id=app;Password=%s;Encrypt=true",
    "AccountName=shop;AccountKey=%s==;EndpointSuffix=core",
    "host=db user=app password=%s dbname=shop",
    "jdbc:mysql://db/shop?user=app&password=%s",
    "redis://:%s@cache:6379",
    "amqp://app:p@%s@queue/",
    "https://%s@git.test/shop.git",
    "curl -H 'X-Api-Key: %s' https://shop.test",
    'curl -H "Authorization: Token %s" https://shop.test',
    "curl -s -u app:%s https://shop.test",
    "curl -d 'client_secret=%s&scope=all' https://shop.test",
    "deploy --api-key %s --force",
    "deploy --token=%s",
    "mysql -u root -p%s shop",
    "Cookie: theme=dark; sid=%s",
    "Your API key: %s",
    "The password is %s.",
    "**Password:** %s",
    "//registry.test/:_authToken=%s",
    "/maps?q=1&key=%s",
    "<wsse:Password Type='text'>%s</wsse:Password>",
    '{"api_key": ["%s"]}',
    '{"tokens": ["%s"]}',
    '{"secrets": {"db": "%s"}}',
    '{"password": {"value": "%s"}}',
    '{"name": "API_TOKEN", "value": "%s"}',
    '[["x-api-key", "%s"]]',
    '["deploy", "--password", "%s"]',
    '{"client_secret": "%s',
]
_WEAK_TEXTS = [
    '{"password": "%s"}',
    '{"secret": "%s"}',
    '{"pwd": "%s"}',
    '{"password": "my %s and rain"}',
    "passphrase: good day %s\n",
    "DB_PASS=%s",
    "USER: ada PASS: %s",
    "PASS=%s_rain",
    "API_KEY=%s_rain",
    "Login(user=ada, password=%s_rain2)",
    "/shop/db/password: %s",
    "refused (password: %s): try again",
    "password = %s",
    "login with password: %s",
    "postgres://app:%s@db/shop",
    "/login?user=ada&password=%s",
]
_PREFIXES = """sk-proj- sk-ant-api03- sk_live_ rk_test_ gsk_ xai- pplx- r8_ hf_ nvapi- pcsk_ lsv2_pt_ tvly- ghp_
    github_pat_ glpat- npm_ pypi- dckr_pat_ dop_v1_ GOCSPX- whsec_ shpat_ xoxb- xapp- ntn_ lin_api_ hvs. ya29."""

PLANTED = [
    *((json.dumps({name: KEY}), KEY) for name in _NAMES.split()),
    *((text % KEY, KEY) for text in _TEXTS),
    *((text % WEAK, WEAK) for text in _WEAK_TEXTS),
    *((f"Use\n{prefix}{generated(40)} now", generated(40)) for prefix in _PREFIXES.split()),
    *(
        (f"Use {key} now", key[-12:])
        for key in (
            "AIza" + generated(35),
            "AKIA" + generated(16, string.ascii_uppercase),
            f"SG.{generated(22)}.{generated(43)}",
            f"eyJ{generated(17)}.eyJ{generated(30)}.{generated(43)}",
            f"key-{HEX}",
        )
    ),
    (
        f"private_key: -----BEGIN RSA PRIVATE KEY-----\n{generated(64)}\n{KEY}\n-----END RSA PRIVATE KEY-----",
        KEY,
    ),
    (f'{{"token": "{HEX}"}}', HEX),
    ('{"password": 84719302}', "84719302"),
    ("{'pin': 4821}", "4821"),
    ('{"otp": [123456, 654321]}', "654321"),
]

_FIELDS = {
    "authorization": ["approved", "pending review", "AUTH-20391", "Bearer ${TOKEN}", "Bearer <token>"],
    "pwd": ["/home/ada/shop", "/tmp/tmp8xk2_q9z", "C:\\Users\\ada", "~/src"],
    "from_token": ["USDC", "wstETH", "1INCH", "0x" + generated(40, "0123456789abcdef")],
    "token": ["ETH", "Understanding", "the next word"],
    "credentials": ["include", "same-origin", "MD, PhD"],
    "cookie": ["chocolate chip"],
    "pat": ["Pat Smith"],
    "password": ["", None, True, "********", "${DB_PASSWORD}", "<password>", "required", ["is too short"]],
    "secret": [False, "{{ vault.secret }}"],
    "api_key": ["YOUR_API_KEY", "sk-...", {"type": "string", "description": "The key to use"}],
    "private_key": ["/etc/ssl/private/shop.pem"],
    "pass": ["yes", 12],
    "pin": [13, "top"],
    "key": ["PROJ-1234", KEY],
    "required": [["password", "username"]],
    "tokens": [1520, ["The", "cat"]],
    "max_tokens": [4096],
    "token_type": ["Bearer"],
    "access_key": ["F2"],
    "license_key": ["apache-2.0"],
    "auth": ["oauth2"],
    "has_password": ["no"],
    "boarding_pass": ["BA117-22A"],
    "password_policy": ["strong"],
    "password_changed_at": ["2025-03-04T10:00:00Z"],
    "secret_name": ["prod/db"],
    "connection": ["keep-alive"],
    "connectionString": ["Server=db;Database=shop;"],
    **{
        name: [KEY]
        for name in """next_page_token nextToken idempotency_key ClientToken sort_key cache_key public_key
        api_key_id signature thoughtSignature encrypted_content id""".split()
    },
}

ORDINARY = [
    *(json.dumps({name: value, "next": "x"}) for name, values in _FIELDS.items() for value in values),
    '{"prompt": "Enter your password: ", "next": "x"}',
    '{"a": "password=", "b": ["token:", "x"]}',
    '{"token": "xQ9zK2mPw", "logprob": -0.1}',
    "/issue?key=PROJ-1234",
    "/settings?key=notifications.email.enabled",
    "/price?token=USDC&auth=none",
    "/orders?page_token=" + KEY,
    "/rates?code=EUR",
    "To reset your password: click the link in the email.",
    "The password is incorrect.",
    "The secret: always preheat the oven.",
    "Authorization: approved by the bank",
    "PWD=/home/ada\nOLDPWD=/tmp",
    "SORT_KEY=created_at_desc",
    "DB_PASSWORD=\nDB_HOST=db",
    "DB_PASSWORD=${DB_PASSWORD}",
    "password: ${{ secrets.DB }}",
    "password = getpass()",
    "api_key=os.environ['API_KEY']",
    "connect(user=user, password=password)",
    "self.token = config.token",
    "def login(password: str) -> None:",
    "def connect(host: str, password: SecretStr):",
    "def connect(password: bytes):\n    pass",
    "def connect(secret: Vaulted) -> None:",
    "Shop(api_key=shop_api_key2)",
    "connect(password=db_password2)",
    "api_key=from_vault3",
    "PASS: test_checkout\nPASS: cart/totals.sh",
    "--- PASS: TestCart3Items (0.01s)",
    "/etc/passwd: ASCII",
    "/etc/passwd:daemon:x:1:1",
    "if password == expected:",
    "tests: 12, pass: 11, fail: 1",
    "deploy --token-file /run/token --password-stdin",
    "mysql -u root -p shop",
    "git@git.test:shop/app.git and ssh://git@git.test/app",
    "http://shop.test:8080/users/ada@shop.test",
    "<Key>reports/2025.csv</Key><Authorization>approved</Authorization>",
    "sk-learn-tutorial-for-beginners-2024",
    "a task-management-and-risk-assessment-tool-2",
    "secret_garden_chapter_eleven and hf_hub_download_with_retries",
    f"commit {HEX}, order 3f2b8c1e-7a4d-4e9b-b6c5-0d1e2f3a4b5c",
    "-----BEGIN PUBLIC KEY-----\n" + generated(64),
]
