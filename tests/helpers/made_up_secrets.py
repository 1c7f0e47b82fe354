"""Secrets of the right shape, drawn at run time so that none is committed, and places to put them."""

import re
import string
from random import Random
from typing import NamedTuple

ALNUM = string.ascii_letters + string.digits
URL_SAFE = ALNUM + "-_"
BASE64 = ALNUM + "+/"
HEX = "0123456789abcdef"
UPPER = string.ascii_uppercase + "234567"
WORDS = ("otter", "marble", "winter", "falcon", "pickle", "copper", "tundra", "velvet", "biscuit", "harbor")


class Sample(NamedTuple):
    group: str
    text: str
    secret: str

    def leaks_from(self, masked):
        """Any eight characters in a row count as a leak, and all of a shorter secret."""
        width = min(8, len(self.secret))
        around = self.text.replace(self.secret, "\0")
        pieces = (self.secret[at : at + width] for at in range(len(self.secret) - width + 1))
        return any(piece in masked and piece not in around for piece in pieces)


def draw(random, alphabet, length):
    return "".join(random.choices(alphabet, k=length))


# The marker's kind, then the parts: fixed text, or an alphabet and a length.
TOKEN_SHAPES = [
    ("anthropic-key", "sk-ant-api03-", (URL_SAFE, 93), "AA"),
    ("anthropic-key", "sk-ant-oat01-", (URL_SAFE, 95)),
    ("openai-key", "sk-proj-", (URL_SAFE, 156)),
    ("openrouter-key", "sk-or-v1-", (HEX, 64)),
    ("github-token", "ghp_", (ALNUM, 36)),
    ("github-token", "github_pat_", (ALNUM, 22), "_", (ALNUM, 59)),
    ("gitlab-token", "glpat-", (URL_SAFE, 20)),
    ("aws-key", "AKIA", (UPPER, 16)),
    ("google-key", "AIza", (URL_SAFE, 35)),
    ("google-key", "GOCSPX-", (URL_SAFE, 28)),
    ("google-key", "ya29.", (URL_SAFE, 150)),
    ("slack-token", "xoxb-", (string.digits, 12), "-", (string.digits, 13), "-", (ALNUM, 24)),
    ("stripe-key", "sk_live_", (ALNUM, 99)),
    ("stripe-key", "whsec_", (ALNUM, 32)),
    ("npm-token", "npm_", (ALNUM, 36)),
    ("pypi-token", "pypi-AgE", (URL_SAFE, 150)),
    ("huggingface-token", "hf_", (string.ascii_letters, 34)),
    ("sendgrid-key", "SG.", (URL_SAFE, 22), ".", (URL_SAFE, 43)),
    ("telegram-token", (string.digits, 10), ":AA", (URL_SAFE, 33)),
    ("jwt", "eyJ", (URL_SAFE, 33), ".eyJ", (URL_SAFE, 90), ".", (URL_SAFE, 43)),
    ("api-key", "sk-", (ALNUM, 48)),
    ("api-key", "sk-", (HEX, 32)),
    ("api-key", "gsk_", (ALNUM, 52)),
    ("api-key", "xai-", (ALNUM, 80)),
    ("api-key", "dop_v1_", (HEX, 64)),
    ("docker-token", "dckr_pat_", (URL_SAFE, 27)),
]
TOKEN_PLACES = [
    "§",
    "Here it is: §. Does it work?",
    "try `§` instead",
    '{"value": "§"}',
    "这是§谢谢",
    "log line\\n§\\nnext line",
    "https://example.com/callback?x=§&y=1",
    "\x1b[32m§\x1b[0m",
    "client = Client('§')",
]
PASSWORD_PLACES = [
    "DB_PASSWORD=§",
    "export PGPASSWORD='§'\npsql",
    "docker run -e POSTGRES_PASSWORD=§ postgres",
    "SMTP_PASS=§\nSMTP_PORT=25",
    '{"user": "ada", "password": "§"}',
    '"{\\"password\\": \\"§\\"}"',
    "db:\n  password: §\n  port: 5432",
    "[client]\npassword = §\n",
    'password: str = "§"',
    "connect(user='ada', passwd='§')",
    "'password' => '§',",
    "<password>§</password>",
    "- name: DB_PASSWORD\n  value: §\n",
    "spring.datasource.password=§",
    "Server=db;User Id=sa;Password=§;Encrypt=true",
    "**Password:** `§`",
    "postgres://ada:§@db.example.com:5432/app",
    "redis://:§@localhost",
    "mysql -u root -p§ shop",
    "tool login --password § --verbose",
    "tool login --password=§",
    "curl -s -u ada:§ https://example.com",
    "sshpass -p '§' ssh ada@host",
    "redis-cli -h cache -a § ping",
    "echo '§' | docker login -u ada --password-stdin",
    "CREATE USER ada IDENTIFIED BY '§';",
    "ALTER ROLE ada WITH PASSWORD '§';",
    "JWT_SECRET=§",
]
KEY_PLACES = [
    "SERVICE_API_KEY=§",
    "aws_secret_access_key = §",
    "aws configure set aws_secret_access_key §",
    '{"accessToken": "§"}',
    "const apiKey = '§';",
    "client_secret: §",
    "MISTRAL_KEY=§",
    "//registry.example.com/:_authToken=§",
    'curl -H "Authorization: Bearer §" https://example.com',
    'curl -H "x-api-key: §" https://example.com',
    "Authorization: Basic §",
    "headers = {'Authorization': 'Token §'}",
    "Cookie: theme=dark; session=§",
    "https://example.com/v1?api_key=§&page=2",
    "deploy --token § --prod",
    "my API key is §, please use it",
    "here is the token:\n\n§",
    'os.getenv("API_TOKEN", "§")',
]


def token(random, shape):
    return "".join(part if isinstance(part, str) else draw(random, *part) for part in shape[1:])


def passwords(random):
    first, second = random.sample(WORDS, 2)
    return [
        f"{first}{random.randrange(100)}",
        f"{first.title()}{random.randrange(1990, 2030)}!",
        f"{first.title()}@{second}{random.randrange(10)}",
        f"{first}-{second}",
        first + second,
        draw(random, ALNUM, 16),
        draw(random, ALNUM, 2) + draw(random, ALNUM + "!#%^*+", 16) + draw(random, ALNUM, 2),
    ]


def keys(random):
    uuid = "-".join(draw(random, HEX, length) for length in (8, 4, 4, 4, 12))
    return [draw(random, HEX, 32), draw(random, ALNUM, 32), draw(random, BASE64, 43) + "=", uuid]


def private_keys(random):
    lines = [draw(random, BASE64, 64) for _ in range(6)] + [draw(random, BASE64, 14) + "=="]
    label = random.choice(["RSA ", "EC ", "OPENSSH ", "ENCRYPTED ", ""]) + "PRIVATE KEY"
    begin, end = f"-----BEGIN {label}-----", f"-----END {label}-----"
    for separator in ("\n", "\r\n", "\\n", " ", "\n    ", "\n> ", '\\n" +\n  "', "\nkey.pem: "):
        body = separator.join(lines)
        yield Sample("private keys", f"Look:\n{begin}{separator}{body}{separator}{end}\nThanks", body)
        body = separator.join(lines[:3])
        yield Sample("private keys", f"Look:\n{begin}{separator}{body}", body)
    body = "\n".join(lines[3:])
    yield Sample("private keys", f"{body}\n{end}", body)


def samples(seed):
    """Every shape in every place that suits it."""
    random = Random(seed)
    for place in TOKEN_PLACES:
        yield from _placed("provider tokens", place, [token(random, shape) for shape in TOKEN_SHAPES])
    for place in PASSWORD_PLACES:
        yield from _placed("passwords", place, passwords(random))
    for place in KEY_PLACES:
        yield from _placed("keys without a prefix", place, keys(random))
    yield from private_keys(random)


def _placed(group, place, secrets):
    return [Sample(group, place.replace("§", secret), secret) for secret in secrets]


# Rarer providers, commands and password habits. The benchmark uses them.

LATER_SHAPES = [
    ("", "ghs_", (ALNUM, 36)),
    ("", "sk-svcacct-", (URL_SAFE, 120)),
    ("", "rk_test_", (ALNUM, 24)),
    ("", "xoxp-", (string.digits, 11), "-", (string.digits, 12), "-", (HEX, 32)),
    ("", "ASIA", (UPPER, 16)),
    ("", "glrt-", (URL_SAFE, 20)),
    ("", "shpat_", (HEX, 32)),
    ("", "pplx-", (ALNUM, 48)),
    ("", "hvs.", (URL_SAFE, 90)),
    ("", "tskey-auth-", (ALNUM, 12), "-", (ALNUM, 32)),
    ("", "nvapi-", (URL_SAFE, 64)),
    ("", "sk.eyJ", (URL_SAFE, 60), ".", (URL_SAFE, 22)),
    ("", (ALNUM, 14), ".atlasv1.", (ALNUM, 67)),
    ("", "EAAG", (ALNUM, 180)),
]
LATER_TOKEN_PLACES = ["| prod | § |", "401 for '§'", "<td>§</td>", "git clone https://§@host/r.git", "(§)"]
LATER_PASSWORD_PLACES = [
    "ENV ADMIN_PASSWORD §",
    '$env:SQL_PASSWORD = "§"',
    "set DB_PWD=§ && run.bat",
    "    environment:\n      - MYSQL_ROOT_PASSWORD=§\n",
    'master_password   = "§"',
    "kubectl create secret generic db --from-literal=password=§ -n shop",
    "helm install db chart --set auth.rootPassword=§,auth.database=shop",
    "java -Djavax.net.ssl.keyStorePassword=§ -jar app.jar",
    "keytool -list -storepass § -keystore a.jks",
    "openssl pkcs12 -export -passout pass:§ -out a.p12",
    "machine example.com login ada password §",
    "jdbc:mysql://db/shop?user=ada&password=§",
    "mongodb+srv://ada:§@cluster0.example.net/?retryWrites=true",
    "define('DB_PASSWORD', '§');",
    'auth: { user: "ada", pass: "§" }',
    'Password: "§",',
    'requests.get(url, auth=("ada", "§"))',
    '<add key="SmtpPassword" value="§" />',
    "await page.fill('#password', '§');",
    "log in with user ada and password § and check the page",
    "username: ada, password: §, then press enter",
    "ansible_become_pass: §",
    "htpasswd -b .htpasswd ada §",
    "wget --http-password=§ https://example.com",
    'ConvertTo-SecureString "§" -AsPlainText -Force',
    'psk="§"',
    "+REDIS_PASSWORD=§ # rotated",
    "mysqldump -h db -uroot -p'§' shop > shop.sql",
]
LATER_KEY_PLACES = [
    "NEXTAUTH_SECRET=§",
    'Environment="DD_API_KEY=§"',
    "Ocp-Apim-Subscription-Key: §",
    "curl --header 'PRIVATE-TOKEN: §' https://example.com",
    "AccountName=shop;AccountKey=§;EndpointSuffix=example.net",
    '{"auths": {"registry": {"auth": "§"}}}',
    '{"type": "api", "key": "§"}',
    '{"type": "oauth", "refresh": "§"}',
    'req.Header.Set("Authorization", "Bearer §")',
    'private static final String CONSUMER_SECRET = "§";',
    "gh secret set DEPLOY --body §",
    "ngrok config add-authtoken §",
    "use this key § for the staging server",
    '"args": ["--api-key", "§"]',
    "    client-key-data: §",
    "APP_KEY=base64:§",
]


def later_samples(seed):
    random = Random(seed)
    for place in LATER_TOKEN_PLACES:
        yield from _placed("provider tokens", place, [token(random, shape) for shape in LATER_SHAPES])
    for place in LATER_PASSWORD_PLACES:
        word = random.choice(WORDS)
        habits = [f"{word.title()}_{random.randrange(999)}", word.replace("e", "3") + "$1", f"{word}Pass9"]
        habits += [f"{random.randrange(10**7, 10**8)}", f"my.{word}.22", draw(random, URL_SAFE, 22), word]
        yield from _placed("passwords", place, habits)
    for place in LATER_KEY_PLACES:
        alphabets = [(HEX, 40), (HEX, 64), (URL_SAFE, 43), (BASE64, 86), (ALNUM, 20), (UPPER, 26)]
        yield from _placed("keys without a prefix", place, [draw(random, *each) for each in alphabets])


ALPHABETS = {
    "m": ALNUM,
    "u": URL_SAFE,
    "b": BASE64,
    "h": HEX,
    "H": HEX.upper(),
    "U": UPPER,
    "l": string.ascii_lowercase + string.digits,
    "d": string.digits,
    "s": ALNUM + "!@#$%^&*",
}


class Paste(NamedTuple):
    text: str
    secrets: list

    def leaks_from(self, masked):
        return any(Sample("", self.text, secret).leaks_from(masked) for secret in self.secrets)


def filled(line, random):
    line = line.replace("⏎", "\n").replace("‹uuid›", "‹h8›-‹h4›-4‹h3›-a‹h3›-‹h12›")
    return re.sub(r"‹(\w)(\d+)›", lambda mark: draw(random, ALPHABETS[mark[1]], int(mark[2])), line)


def pastes(path, seed):
    """The file's first lines explain its marks."""
    random = Random(seed)
    for line in path.read_text(encoding="utf-8").splitlines():
        if not line.startswith("# "):
            line = filled(line, random)
            yield Paste(re.sub("[«»]", "", line), re.findall("(?s)«(.*?)»", line))
