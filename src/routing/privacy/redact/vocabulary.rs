//! The words that announce a secret, in many languages, and those that show that none follows.

use std::ops::Range;

use super::text::{Text, entries, first, is_among, is_unspaced, last, leading, trailing};

/// What a name announces, which decides how odd its value must look.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// The value is a row of words, such as a wallet's seed.
    Phrase,
    /// The value is a short number.
    Pin,
    /// The value may be any word.
    Password,
    /// The value is a literal, or no word.
    Key,
    /// The word has other meanings too, so the value must look made by a machine.
    Vague,
}

/// In these lists `_` stands for a space, a dash, an underscore or nothing, and `*` for any ending.
const WORDS: [(Kind, &str); 5] = [
    (
        Kind::Phrase,
        "mnemonic seed_phrase seed_words recovery_phrase recovery_words 助记词 助記詞 シードフレーズ сид_фраз*",
    ),
    (
        Kind::Pin,
        "pin pin_code pincode cvv cvc cvv2 otp totp 2fa 2fa_code mfa_code security_code verification_code access_code door_code \
         backup_code recovery_code one_time_code sms_code geheimzahl sicherheitscode bestätigungscode code_secret \
         code_confidentiel nip código_de_seguridad código_de_verificación código_de_segurança pinkod* pinkoodi* \
         пин pin_код* пин_код* пін пін_код* код_подтверждения 验证码 驗證碼 安全码 暗証番号 認証コード 確認コード \
         セキュリティコード 인증번호 핀번호 पिन ओटीपी",
    ),
    (
        Kind::Password,
        "password passwd passwrd pasword pass_phrase passcode pass pwd pw pswd psw psk \
         masterauth rootpw bindpw identified_by password_by p/w security_answer \
         passwort kennwort zugangscode wachtwoord wagwoord mot_de_passe mdp contraseña contrasena contrasenya clave senha \
         palavra_passe contrasinal pasahitz* parola parolă parole slaptažod* salasan* parool* lösenord* losenord* \
         passord* adgangskode* koden kodeord* lykilorð* hasło hasła haslo heslo hesla geslo lozink* zaporka jelszó* jelszav* \
         jelszo şifre* sifre* parolam* fjalëkalim* cyfrinair pasfhocal mật_khẩu mat_khau kata_sandi sandi kata_laluan \
         nenosiri nywila пароль парол* лозинк* құпия_сөз κωδικός κωδικό κωδικος συνθηματικό პაროლ* գաղտնաբառ* \
         סיסמה סיסמא סיסמת* كلمة_المرور كلمة_السر كلمة_مرور الرقم_السري رمز_عبور گذرواژه پسورد پاس_ورڈ \
         पासवर्ड कूटशब्द পাসওয়ার্ড கடவுச்சொல் పాస్వర్డ్ ಪಾಸ್ವರ್ಡ್ പാസ്വേഡ് પાસવર્ડ ਪਾਸਵਰਡ የይለፍ_ቃል \
         รหัสผ่าน ລະຫັດຜ່ານ ពាក្យសម្ងាត់ စကားဝှက် 密码 密碼 授权码 授權碼 口令 パスワード パスフレーズ 合言葉 비밀_번호 비번 암호 패스워드",
    ),
    (
        Kind::Key,
        "secret token credential creds api_key access_key secret_key private_key account_key master_key license_key \
         licence_key recovery_key signing_key encryption_key app_key auth_key client_key shared_key subscription_key product_key \
         geheimnis api_schlüssel zugangsdaten secreto segredo segreto jeton clé_api clé_secrète chave_de_api sekret \
         geheim hemlighet токен* секрет api_ключ* ключ_api секретный_ключ 密钥 密鑰 秘钥 私钥 金鑰 令牌 權杖 凭证 \
         トークン シークレット 秘密鍵 apiキー アクセスキー 토큰 시크릿 비밀키 api_키 टोकन โทเค็น توكن توکن טוקן",
    ),
    (
        Kind::Vague,
        "key sk auth pat signature salt pepper hmac license session_id sid sessid jsessionid login schlüssel sleutel clé clef llave chave chiave \
         klucz klíč kulcs cheie nyckel nøkkel nøgle avain anahtar* kunci khóa ключ ключа κλειδί מפתח مفتاح کلید رمز \
         कुंजी คีย์ キー 鍵 키",
    ),
];

/// A name that goes on with one of these is about a secret, and holds none.
pub const SETTINGS: &str = "file path dir url uri endpoint name names id ids arn ref type kind length len size limit count \
    min max policy label field input hint placeholder error message text title prompt required enabled reset expiry \
    expires expiration ttl timeout lifetime usage used budget cost rate header prefix format provider manager store backend \
    method mode regex pattern strength rules env var stdin command version algorithm authentication at through option flag \
    argument parameter column protection login auth recovery validation support";

/// No password is taken to be one of these words, unless it is quoted or joined to its name by `=`.
const COMMON: &str = "a about above after again all already also always an and any anything are as ask at be because \
    been before being below but by can cannot case check could did do does done either enter every everything find first \
    for forgot forgotten from get give has have help here how i if in into is it its just keep least less let like \
    make maybe me mine more most must my need needs never new no not nothing now of off okay old on once one only or \
    other our out over please rather really reset same see send set should show since so some something somewhere \
    step still sure tell than thanks that the their them then there these they this those through to too under unless \
    until up update use user using very via want was we were what whatever when where whether which while who why will with \
    within without would yes yet you your \
    wrong incorrect invalid correct valid weak strong short long empty blank unknown secure insecure safe unsafe \
    secret private public visible hidden broken lost gone fine good bad right ready easy hard simple complex different \
    mandatory necessary optional important available sensitive temporary stolen written shown sent given known \
    expired required changed missing failed stored saved hashed encrypted minimum maximum change plaintext \
    der die das ein eine ich wie was bitte nicht ist und für von zu falsch abgelaufen ungültig sicher vergessen leer \
    le la les un une je de du des pour pas et comment trop incorrecte expiré invalide oublié faux \
    el los una por para que cómo como muy del y incorrecta incorrecto segura débil inválida correcta olvidé \
    o os uma não da errada incorreta fraca esqueci il di non per errata sbagliata scaduta het een van niet voor fout \
    verlopen onjuist не как что от для и в на я это забыл забыла неверный истёк истек пожалуйста";

/// These stand in code for a value that is elsewhere or absent.
pub const KEYWORDS: &str = "null nil none undefined true false str string text varchar int integer number bool boolean \
    bytes uint8array any optional secretstr secretstring securestring await new self this function async lambda required default todo n/a";

/// These have digits, and are said of passwords without being one.
pub const TERMS: &str = "argon2 argon2i argon2id pbkdf2 sha-1 sha256 sha-256 sha512 sha-512 aes256 aes-256 base64 utf-8 utf8mb4 \
    oauth2 ed25519 1password scram-sha-256 caching_sha2_password";

/// Such a word says that the next one is the value, whatever it looks like.
pub const COPULAS: &str = "is was ist lautet heißt est es é è это";
/// Such a word starts another clause.
pub const CONJUNCTIONS: &str =
    "and but please so then can could und aber bitte et mais y pero e ma mas и но пожалуйста";
/// Such a word may lead from a name to its value.
pub const LINKS: &str = "to be as now are = : - auf en à a por para naar na на är er on je jest este adalah là ialah \
    είναι هي هو היא הוא है";

pub fn is_common(lower: &str) -> bool {
    is_among(lower, COMMON) || lower.contains(|sign| "忘怎吗呢不没请請如何错錯了的をがはですま요까다".contains(sign))
}

/// What a word announces, and the whole identifier that holds it, as in `DB_PASSWORD_PROD`.
pub type Name = (Kind, Range<usize>);

pub fn is_in_identifier(sign: char) -> bool {
    sign.is_ascii_alphanumeric() || matches!(sign, '_' | '-')
}

fn is_letter(sign: char) -> bool {
    sign.is_alphabetic() && !is_unspaced(sign)
}

/// The names in a text, by their places. Where two words end one identifier, the stricter kind holds.
pub fn names(text: &Text) -> Vec<Name> {
    let mut names = Vec::new();
    for (kind, list) in WORDS {
        for entry in entries(list) {
            let start = entry.trim_end_matches('*').split('_').next().unwrap_or(entry);
            names.extend(text.find(start).into_iter().filter_map(|found| name(text, found, entry, kind)));
        }
    }
    names.sort_by_key(|(kind, place)| (place.end, *kind));
    names.dedup_by_key(|(_, place)| place.end);
    names
}

/// The name that a list's entry makes, where the entry's first piece was found.
fn name(text: &Text, found: &str, entry: &str, mut kind: Kind) -> Option<Name> {
    let (before, mut rest) = (text.before(found), text.after(found));
    for piece in entry.trim_end_matches('*').split('_').skip(1) {
        rest = rest.strip_prefix([' ', '-', '_', '.']).unwrap_or(rest);
        rest = &rest[text.lower(rest).starts_with(piece).then_some(piece.len())?..];
    }
    let is_hump = |before: &str, after: &str| {
        let mut next = after.chars();
        next.next().is_some_and(char::is_uppercase)
            && (before.ends_with(char::is_lowercase) || next.next().is_some_and(char::is_lowercase))
    };
    // A long word is also known at the end of a compound, as in PGPASSWORD. Arabic and Hebrew join their articles.
    let may_end_compound = entry.len() >= 6 || matches!(entry, "token" | "pwd") || entry.starts_with(is_unspaced);
    let stem = text.lower(trailing(last(before, 12), is_letter));
    let is_pass = entry == "pass" && !is_among(stem, "by com encom sur tres over under low high band multi sub render");
    if !stem.is_empty() && !may_end_compound && !is_pass && !is_hump(before, found) {
        return None;
    }
    if entry.ends_with('*') {
        rest = &rest[leading(first(rest, 12), is_letter).len()..];
    } else if rest.starts_with(is_letter) && !entry.ends_with(is_unspaced) && !is_hump(text.before(rest), rest) {
        rest = rest.strip_prefix(['s', 'S']).filter(|rest| !rest.starts_with(is_letter))?;
        if entry == "token" {
            kind = Kind::Vague;
        }
    }
    let (prefix, suffix) = (trailing(last(before, 60), is_in_identifier), leading(first(rest, 40), is_in_identifier));
    let suffix = if entry.ends_with(is_unspaced) { &suffix[..0] } else { suffix.trim_end_matches('-') };
    let mut pieces = suffix.as_bytes().chunk_by(|one, next| one.is_ascii_alphabetic() && is_same_word(*one, *next));
    if pieces.any(|piece| is_among(&String::from_utf8_lossy(piece).to_lowercase(), SETTINGS)) {
        return None;
    }
    let place = text.start(prefix)..text.end(suffix);
    let is_variable = !prefix.is_empty() && !text.plain[place.clone()].contains(char::is_lowercase);
    let is_verb = matches!(entry, "pass" | "clave" | "parola" | "parole") && !suffix.is_empty();
    if kind == Kind::Vague && is_variable && suffix.is_empty() && matches!(entry, "key" | "auth" | "pat" | "salt") {
        kind = Kind::Key;
    } else if kind == Kind::Vague && suffix.starts_with(char::is_uppercase) && !is_variable {
        return None;
    } else if is_verb && !is_variable {
        kind = Kind::Vague;
    }
    Some((kind, place))
}

fn is_same_word(one: u8, next: u8) -> bool {
    next.is_ascii_lowercase() || (next.is_ascii_uppercase() && one.is_ascii_uppercase())
}
