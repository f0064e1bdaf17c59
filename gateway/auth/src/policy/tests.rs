use serde_json::{Value, json};

use super::{Context, Kind, Policy, Query, Verdict};

const ACCOUNT: &str = "111122223333";
const ROOT: &str = "arn:aws:iam::111122223333:root";
const ANN: &str = "arn:aws:iam::111122223333:user/ann";

struct Facts;

impl Context for Facts {
    fn values(&self, key: &str) -> Option<Vec<String>> {
        let values = match key {
            "aws:username" => vec!["a*"],
            "aws:principalarn" => vec![ANN],
            "aws:sourceip" => vec!["::ffff:192.0.2.7"],
            "aws:currenttime" => vec!["2030-06-01T12:00:00Z"],
            "aws:securetransport" => vec!["false"],
            "aws:tagkeys" => vec!["a", "b"],
            "s3:max-keys" => vec!["10"],
            "s3:existingobjecttag/Team" => vec!["aWNl"],
            _ => return None,
        };
        Some(values.into_iter().map(str::to_owned).collect())
    }
}

/// A policy that lets everyone read, but for `changes`. A null removes its element.
fn document(changes: Value) -> String {
    let mut statement = json!({"Effect": "Allow", "Principal": "*", "Action": "s3:get*", "Resource": "*"});
    let elements = statement.as_object_mut().unwrap();
    elements.extend(changes.as_object().unwrap().clone());
    elements.retain(|_, value| !value.is_null());
    json!({"Version": "2012-10-17", "Statement": statement}).to_string()
}

fn policy(changes: Value) -> Policy {
    Policy::parse(&document(changes), Kind::Resource).unwrap()
}

fn ask(policy: &Policy, caller: Option<&str>, path: &str) -> Verdict {
    let arns: Vec<String> = caller.into_iter().map(str::to_owned).collect();
    policy.evaluate(&Query {
        action: "s3:GetObject",
        resource: &format!("arn:aws:s3:::{path}"),
        account: caller.and(Some(ACCOUNT)),
        arns: &arns,
        canonical_id: caller.and(Some("c0ffee")),
        context: &Facts,
    })
}

#[test]
fn a_refusal_names_its_cause() {
    let plain = document(json!({}));
    for (text, cause) in [
        (document(json!({"Effect": "Maybe"})), "unknown Effect"),
        (document(json!({"Conditions": {}})), "unknown element"),
        (document(json!({"Principal": null})), "Principal is missing"),
        (document(json!({"Principal": null, "NotPrincipal": {"AWS": ANN}})), "with Allow"),
        (document(json!({"Principal": {"AWS": "arn:aws:iam::*:root"}})), "wildcards"),
        (document(json!({"NotAction": "s3:PutObject"})), "together"),
        (document(json!({"Action": []})), "is empty"),
        (document(json!({"Resource": "arn:aws:s3:b"})), "neither an ARN"),
        (document(json!({"Resource": "arn:aws:s3:::b/${aws:username"})), "variable"),
        (document(json!({"Condition": {"NullIfExists": {"s3:prefix": true}}})), "operator"),
        (document(json!({"Condition": {"NumericEquals": {"s3:max-keys": "NaN"}}})), "not a number"),
        (document(json!({"Sid": "x".repeat(20 * 1024)})), "limit"),
        (plain.replace("\"Effect\"", "\"Effect\":\"Deny\",\"Effect\""), "duplicate key"),
        (plain.replace("2012", "2013"), "unknown Version"),
        ("[".repeat(10_000), "JSON"),
    ] {
        let message = Policy::parse(&text, Kind::Resource).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    assert!(Policy::parse(&plain, Kind::Identity).is_err());
    assert!(Policy::parse(&format!("\u{feff}\n{plain}"), Kind::Resource).is_ok());
}

#[test]
fn principals_reach_a_caller_or_only_its_account() {
    use Verdict::{Allow, AllowAccount, Deny, Silent};
    let all_but = |names: Value| json!({"Effect": "Deny", "Principal": null, "NotPrincipal": {"AWS": names}});
    for (changes, expected) in [
        (json!({"Principal": {"AWS": "*"}}), [Allow, Allow, Allow]),
        (json!({"Principal": {"AWS": ANN}}), [Allow, Silent, Silent]),
        (json!({"Principal": {"AWS": ROOT}}), [AllowAccount, Allow, Silent]),
        (json!({"Principal": {"CanonicalUser": "c0ffee"}}), [AllowAccount, AllowAccount, Silent]),
        (json!({"Effect": "Deny", "Principal": {"AWS": ACCOUNT}}), [Deny, Deny, Silent]),
        (all_but(json!(ACCOUNT)), [Deny, Silent, Deny]),
        (all_but(json!([ANN, ROOT])), [Silent, Silent, Deny]),
    ] {
        let parsed = policy(changes.clone());
        assert_eq!(
            [Some(ANN), Some(ROOT), None].map(|each| ask(&parsed, each, "b/k")),
            expected,
            "{changes}"
        );
    }
}

#[test]
fn resources_match_by_wildcard_and_variable() {
    let matches = |pattern: &str, path: &str| {
        ask(&policy(json!({"Resource": format!("arn:aws:s3:{pattern}")})), None, path) == Verdict::Allow
    };
    for (pattern, inside, outside) in [
        ("::b/?.csv", "b/é.csv", "b/ab.csv"),
        ("::b/*.csv", "b/a:b.csv.csv", "b/a.CSV"),
        ("*:*:b/*", "b/", "other/x:b/k"),
        ("::b/${AWS:UserName}/*", "b/a*/k", "b/ann/k"),
        ("::b/${aws:PrincipalTag/x, '}*'}", "b/}*", "b/}k"),
    ] {
        assert!(matches(pattern, inside) && !matches(pattern, outside), "{pattern}");
    }
    assert!(matches("*", "b/k"));
    assert!(!matches("::b/${aws:missing}*", "b/k"));
    assert!(!matches(&format!("::{}b", "*a".repeat(200)), &"a".repeat(1000)));
    let escaped = "::b/${$}{aws:username}${*}${?}";
    assert!(matches(escaped, "b/${aws:username}*?") && !matches(escaped, "b/${aws:username}xy"));

    let old = document(json!({"Resource": "arn:aws:s3:::b/${x}"})).replace("2012", "2008");
    assert_eq!(ask(&Policy::parse(&old, Kind::Resource).unwrap(), None, "b/${x}"), Verdict::Allow);
}

#[test]
fn operators_follow_the_rules_for_absent_keys_and_sets() {
    for (operator, key, values, holds) in [
        ("StringEquals", "s3:prefix", json!("a"), false),
        ("StringNotEquals", "s3:prefix", json!("a"), true),
        ("StringEqualsIfExists", "s3:prefix", json!("a"), true),
        ("StringEquals", "aws:username", json!("*"), false),
        ("StringNotEqualsIgnoreCase", "aws:username", json!(["x", "A*"]), false),
        ("StringNotLike", "aws:username", json!("${aws:missing}*"), true),
        ("ForAllValues:StringEquals", "s3:prefix", json!("a"), true),
        ("ForAllValues:StringEquals", "aws:TagKeys", json!("a"), false),
        ("ForAnyValue:StringNotEquals", "s3:prefix", json!("a"), false),
        ("ForAnyValue:StringNotEquals", "aws:TagKeys", json!("a"), true),
        ("Null", "s3:prefix", json!(true), true),
        ("Null", "s3:max-keys", json!("true"), false),
        ("NumericLessThan", "s3:max-keys", json!(9), false),
        ("NumericLessThan", "s3:max-keys", json!(10.5), true),
        ("DateEquals", "aws:CurrentTime", json!("2030-06-01T14:00+02:00"), true),
        ("DateGreaterThan", "aws:CurrentTime", json!("2030-06-02"), false),
        ("DateGreaterThan", "aws:CurrentTime", json!(1_600_000_000), true),
        ("Bool", "aws:SecureTransport", json!(false), true),
        ("BinaryEquals", "S3:ExistingObjectTag/Team", json!("aWNl"), true),
        ("IpAddress", "aws:SourceIp", json!("192.0.2.0/24"), true),
        ("NotIpAddress", "aws:SourceIp", json!(["2001:db8::/32", "192.0.2.7"]), false),
        ("ArnEquals", "aws:PrincipalArn", json!("arn:aws:iam::*:user/a*"), true),
        ("ArnLike", "aws:PrincipalArn", json!("${aws:PrincipalArn}"), true),
    ] {
        let parsed = policy(json!({"Condition": {operator: {key: values}}}));
        assert_eq!(ask(&parsed, None, "b/k") == Verdict::Allow, holds, "{operator} {key} {values}");
    }
}

#[test]
fn only_fixed_callers_or_narrow_networks_make_a_policy_private() {
    for (operator, key, value, public) in [
        ("IpAddress", "aws:SourceIp", "192.0.2.0/24", false),
        ("IpAddress", "aws:SourceIp", "fd00::/8", false),
        ("IpAddress", "aws:SourceIp", "0.0.0.0/1", true),
        ("IpAddress", "aws:SourceIp", "::ffff:0:0/96", true),
        ("NotIpAddress", "aws:SourceIp", "192.0.2.0/24", true),
        ("StringEquals", "aws:PrincipalAccount", ACCOUNT, false),
        ("StringEquals", "aws:PrincipalAccount", "anonymous", true),
        ("StringEqualsIfExists", "aws:SourceVpc", "vpc-1", true),
        ("ForAllValues:StringEquals", "aws:SourceVpc", "vpc-1", true),
        ("StringLike", "aws:SourceVpc", "vpc-*", true),
        ("StringEquals", "s3:prefix", "open/", true),
    ] {
        assert_eq!(
            policy(json!({"Condition": {operator: {key: value}}})).is_public(),
            public,
            "{operator} {value}"
        );
    }
    assert!(!policy(json!({"Effect": "Deny"})).is_public());
    assert!(!policy(json!({"Principal": {"AWS": ROOT}})).is_public());
}

#[test]
fn a_bucket_policy_keeps_to_its_bucket() {
    let fits = |path: &str| {
        policy(json!({"Resource": format!("arn:aws:s3:::{path}")})).check_for_bucket("logs").is_ok()
    };
    assert!(["logs", "logs/a", "*", "l*/a", "lo?s/${aws:username}"].into_iter().all(fits));
    assert!(!["log", "logs2/*", "other/*", ""].into_iter().any(fits));
    assert!(policy(json!({})).check_for_bucket("logs").is_ok());
    assert!(policy(json!({"Resource": "arn:aws:sqs:::logs"})).check_for_bucket("logs").is_err());
    assert!(policy(json!({"Action": "iam:*"})).check_for_bucket("logs").is_err());
}
