use proptest::prelude::*;

use super::*;

/// For each rule, texts with `§` in the place of a secret that may be an ordinary word.
const WITH_ANY_SECRET: [(&str, &[&str]); 11] = [
    (
        "assignment",
        &[
            r#"api_key: str = "§""#,
            r#"const API_KEY: &'static str = "§";"#,
            r#"var password string = "§""#,
            r#"val dbPassword: String? = "§""#,
            r#"let token = String::from("§");"#,
            r#"char password[32] = "§";"#,
            r#"Dim Password As String = "§""#,
            r#"password: Optional[str] = b'§'"#,
            r#"NSString *secret = @"§";"#,
            r#"$password = ConvertTo-SecureString "§" -AsPlainText"#,
            r#"password <- "§""#,
            r#"#define WIFI_PASS "§""#,
            r#"define('DB_PASSWORD', '§');"#,
            r#"os.getenv("DB_PASSWORD", "§")"#,
            r#"process.env.JWT_SECRET || '§'"#,
            r#"{:password "§"}"#,
            r#"password = """§""""#,
            r#"{\\\"password\\\":\\\"§\\\"}"#,
            "{&quot;password&quot;:&quot;§&quot;}",
            "${DB_PASSWORD:-§}",
            "user: ann, password: §, host: db",
            "user: ann password: § host: db",
            "password: § and then log in",
            "password: |\n  §\nhost: db",
            "Password:\n§",
            "JWT_SECRET: §",
            "PGPASSWORD=§ psql",
            "Server=db;Uid=ann;Pwd=§;Encrypt=yes",
            "Driver=x;PWD={§};",
            "machine example.test login ann password § account x",
            "machine example.test\n  login ann\n  password §\n",
            "ENV DB_PASSWORD §",
            "requirepass §",
            "CREATE USER ann IDENTIFIED BY '§';",
            "ALTER ROLE ann WITH PASSWORD '§';",
            "keytool -storepass § -list",
            "openssl rsa -passin pass:§",
            "<password><![CDATA[§]]></password>",
            "<wsse:Password Type=\"text\">§</wsse:Password>",
            r#"<property name="password">§</property>"#,
            "password：§",
            r#"find("password").send_keys("§")"#,
            "password = (\n  '§'\n)",
            "password = <<EOF\n§\nEOF",
            r#"<entry key="db.password">§</entry>"#,
            "IDENTIFIED WITH mysql_native_password BY '§';",
            "client_secret: §",
            "curl -H 'X-API-Key: §' host",
            "ADMINPASS=§",
            "log in as ann with password §",
            r#"public string ApiKey { get; set; } = "§";"#,
            r#"password: str = Field(default="§")"#,
            "ｐａｓｓｗｏｒｄ＝§",
            "数据库密码：§，请连接",
            "パスワード：「§」",
            "비밀번호: §",
            "Пароль: §",
            "Datenbankpasswort: §",
            "mot de passe : §",
            "CONTRASEÑA: §",
            "Şifre: §",
            "mật khẩu: §",
            "كلمة المرور: §",
            "הסיסמה: §",
            "पासवर्ड: §",
            "รหัสผ่าน: §",
            "?next=%2Fa%3Fpassword%3D§",
        ],
    ),
    (
        "sibling-value",
        &[
            "- name: DB_PASSWORD\n  value: §\n- name: DB_HOST\n  value: db",
            "- value: §\n  name: API_TOKEN",
            r#"[{"name": "DB_PASSWORD", "value": "§"}, {"name": "HOST", "value": "db"}]"#,
            r#"{"ParameterKey":"DBPassword","ParameterValue":"§"}"#,
            r#"{"password": {"type": "string", "value": "§"}}"#,
            r#"<add key="ApiKey" value="§" />"#,
            "<name>db.password</name>\n<value>§</value>",
            "<key>Password</key>\n<string>§</string>",
            "variable \"db_password\" {\n  type = string\n  default = \"§\"\n}",
            "aws ssm put-parameter --name /app/password --value §",
        ],
    ),
    (
        "sentence",
        &[
            "my password is §.",
            "the password for the router is §, log in",
            "change the password to \"§\" now",
            "Das Passwort lautet §",
            "the password is § I think",
            "Lösenordet är §",
            "账号admin 密码§",
            "логин admin пароль §",
            "รหัสผ่านคือ §",
            "mon mot de passe est § et mon nom est ann",
            "мой пароль — §",
            "пароль от базы: §",
            "我的密码是§，帮我登录",
            "パスワードは§です",
        ],
    ),
    (
        "table-column",
        &[
            "user,password,role\nann,§,admin\nbob,§,guest",
            "| user | password |\n|---|---|\n| ann | § |",
            "INSERT INTO users (name, password) VALUES ('ann', '§'), ('bob', '§');",
        ],
    ),
    ("secret-manifest", &["kind: Secret\nstringData:\n  db: §\ntype: Opaque"]),
    ("password-file", &["db.example.test:5432:app:ann:§"]),
    (
        "command-flag",
        &[
            "mysql -u root -p§ app",
            "mysqldump -h db \\\n  -p'§' app",
            "curl -s -u ann:§ https://example.test",
            "curl --user='ann:§' https://example.test",
            "sshpass -p § ssh -p 22 host",
            "docker login -u ann -p § registry",
            "echo § | docker login --password-stdin",
            "redis-cli -a § ping",
            "curl -u §: host",
            "xfreerdp /u:ann /p:§ /v:host",
            "sqlcmd -S db -U sa -P §",
            "smbclient //host/share -U ann%§",
            "htpasswd -b file ann §",
        ],
    ),
    (
        "login-call",
        &[
            r#"smtp.login("ann", "§")"#,
            r#"jwt.sign(claims, "§", options)"#,
            r#"DBI->connect("dbi:mysql:app", "web", "§") or die;"#,
            "get(url, auth=('ann', '§'))",
            r#"DriverManager.getConnection(url, "ann", "§");"#,
        ],
    ),
    (
        "address-login",
        &[
            "root:§@tcp(db:3306)/app",
            "DSN=root:§@tcp(db)/app",
            "sqlplus scott/§@orcl",
            "scott/§@db:1521/orcl",
            "redis://:§@db",
        ],
    ),
    ("url-parameter", &["https://example.test/back?code=§&state=1", "https://example.test/a?sv=1&amp;sig=§"]),
    ("cookie", &["Cookie: theme=§; sid=§", "curl -b 'sid=§' host", "Set-Cookie: id=§; Path=/"]),
];
const WITH_ODD_SECRET: [(&str, &[&str]); 4] = [
    (
        "sentence",
        &[
            "log in with password § please",
            "use § as the password",
            "şifrem § ama olmuyor",
            "비밀번호는 §입니다",
            "set the token to §",
            "La contrasenya del servidor és §, mira-ho",
            "the key has a passphrase, it's §",
            "la clave del .p12 es §",
            "kata sandi cpanel saya § tolong cek",
            "Паролата за базата е §, направи експорт",
        ],
    ),
    ("login-call", &["login: ann / §", "log in with ann:§", "Ann: what is the login\nBob: admin / §"]),
    ("authorization", &["Authorization: Token §", r#"{"Authorization": "§"}"#]),
    ("webhook", &["https://discord.com/api/webhooks/§", "https://hooks.zapier.com/hooks/§"]),
];

fn forms() -> Vec<&'static str> {
    WITH_ANY_SECRET.iter().flat_map(|(_, forms)| forms.iter().copied()).collect()
}

#[test]
fn each_rule_finds_its_secrets_and_nothing_else_goes() {
    let mut faults = Vec::new();
    let sets = [(&WITH_ANY_SECRET[..], "sunflower"), (&WITH_ANY_SECRET, "made-up!93x"), (&WITH_ODD_SECRET, "madeup93")];
    for (set, secret) in sets {
        for (name, forms) in set {
            let (_, rule) = RULES.iter().find(|(known, _)| known == name).unwrap();
            for form in *forms {
                let written = form.replace('§', secret);
                if !rule(&Text::new(&written)).contains(&secret) || redact(&written) != form.replace('§', MARK) {
                    faults.push(format!("{name}: {written:?} became {:?}", redact(&written)));
                }
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn the_manual_names_each_rule() {
    let manual = include_str!("../../../../docs/reference/redaction.md");
    for (name, _) in RULES {
        assert!(manual.contains(&format!("| `{name}` |")), "{name}");
    }
}

#[test]
fn shapes_numbers_and_phrases_go_whole() {
    let filler = "made0up1".repeat(4);
    let mut secrets = ["glrt-", "dckr_pat_", "hvs.", "SG.", "dapi", "shpat_", "123456789:AA", "$2b$12$"]
        .map(|start| format!("{start}{filler}"))
        .to_vec();
    secrets.extend(["  ", "\u{3000}", "–", "/", "_", "\n"].map(|gap| ["4111", "1111", "1111", "1111"].join(gap)));
    secrets.extend(["４１１１１１１１１１１１１１１１".into(), "иван@пример.рф".into(), "Madeup@123".into()]);
    for secret in secrets {
        assert_eq!(redact(&format!("try {secret} now")), "try [redacted] now", "{secret}");
    }
    for (form, secret) in [
        ("my PIN is §, thanks", "4921"),
        ("OTEL_EXPORTER_OTLP_HEADERS=Authorization=Bearer%20§", "hush"),
        ("headers=Authorization%3ABasic+§&next=1", "hush"),
        ("OTLP_HEADERS=x-team=§,x-dataset=checkout", "m4d3Up0Ab1Cd2Ef3"),
        ("/back?next=%2Fget%3Fheader%3DAuthorization%253DBearer%2520§ hangs", "hush"),
        ("login: ann / §", "M@de/up9+="),
        ("sign in with ann / § and look", "M@de/up9+="),
        ("Credentials - ann | §", "m|de|Up+88"),
        ("u/p for the router: root - §, thanks", "made-/4-up="),
        ("暗証番号は§です", "４９２１"),
        (r#"passwords = ["§"]"#, r#"one", "two"#),
        ("User ID=sa;Password=§;Encrypt=1", "made up"),
        ("cvv § exp 12/28", "123"),
        ("passphrase: §\nnext", "purple cloud paper horse"),
        ("seed phrase: §", "apple two three four five six seven eight"),
        (r#"{"password": "§"}"#, r#"made \"up\" word"#),
        ("password='§'", "it''s made up"),
        ("the app password is §, set it up", "qwzx plmk vbnh trdc"),
        ("I changed the password to § and now it fails", "made-upon-cloud-paper"),
        ("Client.new(account, '§') fails", "0123456789abcdef0123456789abcdef"),
        ("https://rpc.example.test/v3/§ is slow", "0123456789abcdef0123456789abcdef"),
        ("it refuses APP-12-§-34", "0123456789abcdef0123456789abcdef"),
        ("use §.✅", "0123456789abcdef0123456789abcdef"),
        ("jdbc:oracle:thin:@localhost:1521:orcl refuses token=§", "hush"),
        ("key: § ok", "0123456789abcdef0123456789abcdef"),
        ("token=§ ok", &"madeup".repeat(200)),
    ] {
        assert_eq!(redact(&form.replace('§', secret)), form.replace('§', MARK));
    }
}

#[test]
fn ordinary_requests_and_talk_about_secrets_stay_readable() {
    for text in [
        "reset my password",
        "fix the login and run mkdir -p build",
        "return Some(Token::op(head));",
        "count the tokens: about 300",
        "max_tokens=4096, input_tokens: 1234567",
        "my password is expired, and the token is invalid",
        "mein Passwort ist abgelaufen",
        "我忘记了密码，怎么办？密码：怎么重置",
        "reset the password for user bob42",
        "パスワードはArgon2idでハッシュ化して",
        "store the password as a sha256 digest",
        "the md5 is 0123456789abcdef0123456789abcdef",
        "show 0123456789abcdef0123456789abcdef01234567",
        r#"button.connect("clicked", "on_click")"#,
        "open https://notes.example.test/0123456789abcdef0123456789abcdef",
        "Run(CancellationToken token = default), SECRET_BACKEND=keyring",
        "password: str, token: Optional[str] = None",
        "password = os.environ[\"DB_PASSWORD\"]",
        "token = settings.auth.token",
        "connect(password=password, api_key=get_key())",
        "password: ${{ secrets.DB_PASSWORD }} or PASSWORD=$PASSWORD",
        r#"fields = ["username", "password", "email"]"#,
        "- name: DB_PASSWORD\n  valueFrom:\n    secretKeyRef:\n      name: db\n- name: HOST\n  value: localhost",
        "first pass: rename the files; PASS: test_login",
        "mysql -u root -p app, mkdir -p build, docker run -p 80:80 -u 1000:1000 nginx",
        "the key is PROJ-1234, pin version 1.2.3",
        "pull node@sha256:0123456789abcdef and use actions/checkout@v4",
        "https://example.test/search?q=token&code=US",
        "my password is wrong, reset the token counter",
        "read secret notes2024.txt, open signature img_001.png and sort by primary_key customer_id2",
        "open sk-learn-tutorial-notebook.ipynb and reset my password: step by step",
        "open /Users/Robin/Documents/Projects/Reports1",
        "<task>send Bearer <token> and list my issues</task>",
        "set `API_KEY=` in .env and then run `npm start`",
        r#"open "http://localhost:3000" or http://localhost:3000/a@b"#,
        "set TOKEN_LIMIT=100000 and API_KEY_FILE=/run/key1, then explain the --client-secret option",
        "explain basic authentication and bearer tokens",
        "clone git@github.com:a/b.git, install left-pad@1.3.0 and @scope/pkg@latest, open logo@2x.png",
        "order 4111 1111 1111 1112 of 2026-01-31 12:00, at 1767225600000 or 0.4111111111111111",
        "show commit 9fceb02d0ae598e95dc970b74767f19372d61af8",
        "open 123e4567-e89b-12d3-a456-426614174000 in https://example.test:8080/a@b",
        "rename AbstractSingletonProxyFactoryBean2Impl to Quarterly_Report_2026_Final_Version_3",
        "ask-the-task-force-about-risk-management ファイルを表示",
    ] {
        assert_eq!(redact(text), text);
    }
}

#[test]
fn a_long_run_of_one_rules_words_is_redacted_for_good() {
    for piece in [
        "key=",
        "password ",
        "pass,",
        "a@",
        "4111 ",
        "sk-",
        "mysql ",
        "cookie:a=",
        "\\",
        "pwd=\"",
        "密码",
        "pwd\n",
        "name:pwd value ",
    ] {
        let redacted = redact(&piece.repeat(32_000 / piece.len()));
        assert!(redact(&redacted) == redacted, "{piece}");
    }
}

#[test]
fn secrets_go_and_the_words_around_them_stay() {
    let filler = "a1B2".repeat(9);
    let cases = [
        (format!("use sk-ant-api03-{filler} for this"), "use [redacted] for this"),
        (format!("push with ghp_{filler}, please"), "push with [redacted], please"),
        (format!("id AKIA{}", "Z".repeat(16)), "id [redacted]"),
        (format!("eyJ{filler}.eyJ{filler}.x-y expired?"), "[redacted] expired?"),
        (format!("hf_{} or xoxb-1234567890", "a".repeat(20)), "[redacted] or [redacted]"),
        ("https://hooks.slack.com/services/T1/B2/c".into(), "https://hooks.slack.com/services/[redacted]"),
        (format!("it is {filler}"), "it is [redacted]"),
        ("open postgres://app:p@ss@db:5432/x".into(), "open postgres://app:[redacted]@db:5432/x"),
        ("Authorization: Bearer abc.def-123".into(), "Authorization: Bearer [redacted]"),
        ("set DB_PASSWORD=letmein and go".into(), "set DB_PASSWORD=[redacted] and go"),
        ("export STRIPE_KEY=abc".into(), "export STRIPE_KEY=[redacted]"),
        ("api key: abcdefghijklmnop now".into(), "api key: [redacted] now"),
        ("DB_PASS: letmein\nnext".into(), "DB_PASS: [redacted]\nnext"),
        ("curl -u admin:letmein mysql://root:fa/ke@db".into(), "curl -u admin:[redacted] mysql://root:[redacted]@db"),
        (format!("aws {}/{}", &filler[..19], &filler[..20]), "aws [redacted]"),
        ("mail o'neil+x@a.example.org, <zoë@müller.de>.".into(), "mail [redacted], <[redacted]>."),
        ("'a@b.co'にメール".into(), "'[redacted]'にメール"),
        ("pay with 4111 1111 1111 1111 12/28".into(), "pay with [redacted] 12/28"),
        ("order 7 3782-822463-10005, or 5555555555554444.".into(), "order 7 [redacted], or [redacted]."),
        ("**Password:** letmein".into(), "**Password:** [redacted]"),
        ("**Token**: hunter2 ok".into(), "**Token**: [redacted] ok"),
        ("'password' => 'let me', x".into(), "'password' => '[redacted]', x"),
        ("password := \"letmein\"".into(), "password := \"[redacted]\""),
        ("password: “let me” ok".into(), "password: “[redacted]” ok"),
        ("<db:Password>let me</db:Password>".into(), "<db:Password>[redacted]</db:Password>"),
        ("SECRET_KEY_BASE=abcdef ok".into(), "SECRET_KEY_BASE=[redacted] ok"),
        ("password=ab;cd&ef,gh1 ok".into(), "password=[redacted] ok"),
        (
            format!(r#""https://x:ghp_{filler}@a.test/@b","pg://me:hush@db/x""#),
            r#""https://x:[redacted]@a.test/@b","pg://me:[redacted]@db/x""#,
        ),
        ("redis://me:a@b/c@db/0".into(), "redis://me:[redacted]@db/0"),
        ("it is qRstuvWXYZAB/CDEFGHI/jKlmnoPQRSTUVWXYZab.".into(), "it is [redacted]."),
        ("Password: letmein".into(), "Password: [redacted]"),
        (r#"{"apiKey": "two words", "n": 1}"#.into(), r#"{"apiKey": "[redacted]", "n": 1}"#),
        ("my password is hunter2, log in".into(), "my password is [redacted], log in"),
        ("get https://x.test/a?key=abc&page=2".into(), "get https://x.test/a?key=[redacted]&page=2"),
        ("-----BEGIN RSA PRIVATE KEY-----\nMII\n-----END RSA PRIVATE KEY-----\nok?".into(), "[redacted]\nok?"),
        ("ключ -----BEGIN PRIVATE KEY-----\nMII".into(), "ключ [redacted]"),
    ];
    for (text, expected) in cases {
        assert_eq!(redact(&text), expected);
    }
}

#[test]
fn secrets_go_as_they_are_pasted_from_code_logs_and_configs() {
    let (secret, key) = ("Kkzdrtsa93", format!("AKIA{}", "Z".repeat(16)));
    for form in [
        r#"{\"password\": \"{}\", \"n\": 1}"#,
        r#"os.environ["API_KEY"] = "{}""#,
        "ENV['SECRET_KEY'] = '{}'",
        "$config['db_password'] = '{}';",
        r#"props.put("api_key", "{}");"#,
        r#"client.setPassword("{}");"#,
        "API_KEY_PROD={} npm start",
        "DB_PASSWORD_STAGING: '{}'",
        "login --client-secret {} --verbose",
        "imaps://bob@corp.example:{}@mail",
        "Server=db;Password={};",
        "ENV GITHUB_TOKEN={}",
    ] {
        let redacted = redact(&form.replace("{}", secret));
        assert!(!redacted.contains(secret) && redacted.contains(MARK), "{redacted}");
    }
    assert_eq!(redact(r#"{\"password\": \"let me\", \"n\": 1}"#), r#"{\"password\": \"[redacted]\", \"n\": 1}"#);
    assert_eq!(redact(&format!(r"keys:\n{key}")), r"keys:\n[redacted]");
    assert_eq!(redact("open /u?mail=bob%40corp.example&x=1"), "open /u?mail=[redacted]&x=1");
    assert_eq!(redact("card 4111 - 1111 - 1111 - 1111 - thanks"), "card [redacted] - thanks");
}

#[test]
fn a_command_keeps_what_is_known_to_be_harmless() {
    for line in [
        "npx -y @modelcontextprotocol/server-filesystem@2026.8.31 /srv/notes '/My Notes' . ./docs",
        r#""C:\\Program Files\\nodejs\\npx.cmd" -y firecrawl-mcp "C:\\My Notes""#,
        "cmd /c npx -y notes",
        "uvx --from git+https://example.test/ 'mcp-server-git==1.2' --repository .",
        "uv --directory /srv/weather run server.py --transport stdio --port 8000",
        "python3.12 -u -m weather",
        "docker run -i --rm -e GITHUB_TOKEN -v /srv:/data:ro -p 80:80 ghcr.io/github/github-mcp-server:v1.2 stdio",
        "npx --unknown mcp-notes",
        "sh -c 'exec node build/index.js'",
        "routewatch wrap --name notes -- npx -y notes /srv",
        "routewatch wrap --url https://mcp.example.test:8443/v1/mcp",
    ] {
        assert_eq!(shlex::split(&redact_command_line(line)), shlex::split(line));
    }
}

/// Commands with `§` in the place of a password.
const COMMANDS: [&str; 30] = [
    "srv --token --§-hunter",
    "npx --password --§=x notes",
    "npx --oauth --token § notes",
    "srv root:§@tcp(db:3306)/app",
    "srv scott/§@db:1521/orcl",
    "srv -p§",
    "srv -x §",
    "srv --anything=§ --other §",
    "srv §",
    "./run.sh §",
    "cargo run -- §",
    "npx -y notes ann §",
    "npx --unknown § notes",
    "npx --unknown notes §",
    "node server.js --password /§",
    "sh -c 'srv §'",
    "sh -c 'A=§ srv'",
    "sh -c srv §",
    "node -e §",
    "node -p §",
    "python -c §",
    "env A=§ srv",
    "docker run -e K=§ --env=L=§ image §",
    "srv postgres://ann:§@db/app",
    "srv postgres://ann:§/a@db/app",
    "srv https://§@example.test/§/mcp?§#§",
    "srv 'jdbc:sqlserver://db;password=§'",
    "srv '{\"a\": \"§\"}'",
    "srv /p:§",
    "'/bin/srv §'",
];

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_card_goes_with_one_check_digit_in_ten(start in "[3-6][0-9]{14}", gap in " |-|", after in "|, .{0,9}") {
        let written = |last| {
            let number = format!("{start}{last}");
            format!("card {}{after}", [0, 4, 8, 12].map(|at| &number[at..at + 4]).join(&gap))
        };
        prop_assert_eq!((0..10).filter(|last| redact(&written(*last)).starts_with("card [redacted]")).count(), 1);
    }

    #[test]
    fn a_key_goes_whatever_surrounds_it(before in "\\PC{0,40}", key in "[A-Za-z0-9]{36}", after in "\\PC{0,40}") {
        let redacted = redact(&format!("{before} ghp_{key} {after}"));
        prop_assert!(!redacted.contains(&key));
    }

    #[test]
    fn a_command_loses_a_password_wherever_it_stands(
        command in prop::sample::select(&COMMANDS[..]),
        secret in "Zq[a-zA-Z0-9]{4,12}",
    ) {
        let kept = redact_command_line(&command.replace('§', &secret));
        prop_assert!(!kept.contains(&secret), "{}", kept);
        prop_assert_eq!(redact_command_line(&kept), kept);
    }

    #[test]
    fn a_secret_goes_from_every_form_among_other_lines(
        form in prop::sample::select(forms()),
        secret in "Zq[a-zA-Z0-9]{3,9}[!#*_-]?[0-9]",
        other in "[a-zа-я语 ]{0,30}",
    ) {
        let redacted = redact(&format!("{other}.\n{}\n{other}", form.replace('§', &secret)));
        prop_assert!(!redacted.contains(&secret), "{}", redacted);
    }

    #[test]
    fn redacting_twice_changes_nothing_more(
        pieces in prop::collection::vec((prop::sample::select(forms()), 0..40usize, 0..40usize, "([ -~\né密：“İK\u{200b}]|.){0,4}"), 0..8),
    ) {
        let cut = |(form, skip, take, glue): &(&str, usize, usize, String)| {
            form.replace('§', "made0up").chars().skip(skip / 3).take(*take).collect::<String>() + glue
        };
        let text: String = pieces.iter().map(cut).collect();
        let once = redact(&text);
        prop_assert_eq!(redact(&once), once);
        redact_command(&text.split(' ').map(String::from).collect::<Vec<_>>());
    }
}
