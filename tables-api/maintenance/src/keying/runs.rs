//! Choosing which files of a keyed table to rewrite together.
//!
//! A run is the files that one sort wrote. Their keys do not overlap, so a query for one key opens about one file of
//! each run. A file's name tells its pin and its run, which no engine that rewrites manifests can lose.

use std::collections::BTreeMap;

use crate::plan::{ALWAYS_WORTH_BYTES, MAX_SORTED_BYTES, MIN_SMALL_FILES, Rules, fill, is_small};
use crate::survey::Input;

pub fn file_name(run: &str, number: usize, mark: &str) -> String {
    format!("{run}-{number:05}-key-{mark}.parquet")
}

/// `None` if the file is not keyed under the pin that has `mark`.
pub fn run_of<'a>(path: &'a str, mark: &str) -> Option<&'a str> {
    let numbered = path.strip_suffix(".parquet")?.strip_suffix(mark)?.strip_suffix("-key-")?;
    numbered.rsplit_once('-').map(|(run, _)| run)
}

pub fn is_worth_rewriting(group: &[Input], mark: &str) -> bool {
    let first = group.first().and_then(|input| run_of(&input.file.path, mark));
    group
        .iter()
        .any(|input| first.is_none() || run_of(&input.file.path, mark) != first || input.delete_files() > 0)
}

fn size(files: &[Input]) -> i64 {
    files.iter().map(|input| input.file.size).fold(0, i64::saturating_add)
}

/// `files` are all those of one partition. The unkeyed are always chosen. Runs are merged as small files are: one
/// that dwarfs all the smaller ones together is set aside, so the runs and the work per row stay logarithmic.
pub fn groups(rules: Rules, files: Vec<Input>, mark: &str) -> Vec<Vec<Input>> {
    let (mut chosen, mut by_run) = (Vec::new(), BTreeMap::<String, Vec<Input>>::new());
    for input in files {
        match run_of(&input.file.path, mark).filter(|_| !rules.is_burdened(&input)).map(String::from) {
            Some(run) => by_run.entry(run).or_default().push(input),
            None => chosen.push(input),
        }
    }
    let mut runs: Vec<_> = by_run.into_values().map(|run| (size(&run), run)).collect();
    runs.retain(|(size, _)| *size <= MAX_SORTED_BYTES / 2);
    runs.sort_by_key(|(size, _)| *size);
    let mut total = runs.iter().map(|(size, _)| *size).fold(size(&chosen), i64::saturating_add);
    let is_cheap = |size| is_small(size, rules.target) && (!rules.is_unasked || size <= ALWAYS_WORTH_BYTES);
    while let Some((size, _)) = runs.pop_if(|(size, _)| !is_cheap(*size) && *size / 2 > total - *size) {
        total -= size;
    }
    let enough = if rules.is_unasked { MIN_SMALL_FILES } else { 2 };
    if runs.len() + usize::from(!chosen.is_empty()) >= enough {
        chosen.extend(runs.into_iter().flat_map(|(_, run)| run));
    }
    fill(chosen, MAX_SORTED_BYTES).into_iter().filter(|group| is_worth_rewriting(group, mark)).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::listed::Listed;

    const MB: i64 = 1 << 20;
    const UNASKED: Rules = Rules { target: 4 * MB, is_unasked: true, sorts: true };

    fn input(path: String, size: i64) -> Input {
        Input { file: Listed { path, size, rows: 1000, ..Listed::default() }, ..Input::default() }
    }

    fn run(name: usize, bytes: i64) -> Vec<Input> {
        let starts = (0..bytes).step_by(UNASKED.target as usize).enumerate();
        starts
            .map(|(n, start)| {
                input(file_name(&format!("r{name}"), n, "m"), UNASKED.target.min(bytes - start))
            })
            .collect()
    }

    #[test]
    fn a_lone_file_is_chosen_unless_it_has_this_pins_mark() {
        let chosen = |path: String| groups(UNASKED, vec![input(path, 900 * MB)], "m").len();
        assert_eq!(
            ["a.parquet".into(), file_name("r", 0, "old"), file_name("r", 0, "m")].map(chosen),
            [1, 1, 0]
        );
    }

    #[test]
    fn steady_appends_leave_few_runs_and_a_large_one_alone() {
        let (mut table, mut rewritten) = (run(0, 1000 * MB), 0);
        for pass in 1..=400 {
            table.push(input(format!("{pass}.parquet"), MB));
            for group in groups(UNASKED, table.clone(), "m") {
                let paths: HashSet<_> = group.iter().map(|input| &input.file.path).collect();
                table.retain(|input| !paths.contains(&input.file.path));
                table.extend(run(pass, size(&group)));
                rewritten += size(&group);
            }
            let runs: HashSet<_> = table.iter().map(|input| run_of(&input.file.path, "m").unwrap()).collect();
            assert!(runs.len() <= 10 && runs.contains("r0"), "{runs:?}");
        }
        assert!(rewritten < 400 * 12 * MB, "each megabyte was rewritten {} times", rewritten / 400 / MB);
    }
}
