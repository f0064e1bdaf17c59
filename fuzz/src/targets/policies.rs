//! A policy, and after a zero byte the text that a request gives for its resource and every condition key.

use nunatak_auth::policy::{Context, Kind, Policy, Query, Verdict};
use serde_json::json;

const ARN: &str = "arn:aws:iam::111122223333:user/ann";

struct Always<'a>(&'a str);

impl Context for Always<'_> {
    fn values(&self, _: &str) -> Option<Vec<String>> {
        (!self.0.is_empty()).then(|| self.0.split(',').map(String::from).collect())
    }
}

fn exercise(policy: &Policy, text: &str, facts: &str) {
    let _ = (policy.check_for_bucket("bucket"), policy.is_public());
    let verdict = policy.evaluate(&Query {
        action: "s3:GetObject",
        resource: &format!("arn:aws:s3:::bucket/{facts}"),
        account: Some("111122223333"),
        arns: &[ARN.to_owned()],
        canonical_id: Some("c0ffee"),
        context: &Always(facts),
    });
    let may_allow = text.to_ascii_lowercase().contains("allow") || text.contains('\\');
    assert!(may_allow || matches!(verdict, Verdict::Silent | Verdict::Deny), "nothing in it says Allow");
}

pub fn run(input: &[u8]) -> bool {
    let input = String::from_utf8_lossy(input);
    let (text, facts) = input.split_once('\0').unwrap_or((&input, ""));
    let parsed = [Kind::Identity, Kind::Resource].map(|kind| Policy::parse(text, kind));
    parsed.iter().flatten().for_each(|policy| exercise(policy, text, facts));
    assert!(parsed.iter().any(Result::is_err), "a statement either names principals or does not");
    parsed.iter().any(Result::is_ok)
}

pub fn seeds() -> Vec<Vec<u8>> {
    let conditions = [
        ("StringLike", "home/${aws:username, 'x'}/*?${*}", "home/ann/é"),
        ("ForAllValues:StringNotEqualsIgnoreCase", "Ann", "ann,bob"),
        ("NumericLessThanEqualsIfExists", "-10.5", "1e3"),
        ("DateGreaterThan", "2030-06-01T12:00:00+01:00", "1750000000"),
        ("NotIpAddress", "192.0.2.0/24", "::ffff:192.0.2.7"),
        ("ForAnyValue:ArnLike", "arn:aws:iam::*:user/a*", ARN),
        ("BinaryEquals", "aWNl", "aWNl"),
        ("Bool", "true", "false"),
        ("Null", "false", ""),
    ];
    let mut seeds = Vec::new();
    for (operator, operand, facts) in conditions {
        let condition = json!({ operator: { "s3:prefix": [operand] } });
        let statements = [
            json!([{"Effect": "Allow", "Action": ["s3:Get*"], "Resource": "*", "Condition": condition}]),
            json!({"Sid": "a", "Effect": "Deny", "Principal": {"AWS": [ARN]}, "NotAction": "s3:Put?bject",
                   "Resource": "arn:aws:s3:::bucket/${aws:username}*", "Condition": condition}),
        ];
        for statement in statements {
            let policy = json!({"Version": "2012-10-17", "Statement": statement});
            seeds.push(format!("{policy}\0{facts}").into_bytes());
        }
    }
    seeds
}
