//! Names a place in Helm's render by the template that it came from, since nobody can open `stdin:647`.

use std::sync::Arc;

use crate::finding::Finding;
use crate::yaml::{self, Source};

/// Helm 3 and a stored manifest have the first before each document. Helm 4 shows a post-renderer the second.
const MARKS: [&str; 2] = ["# Source: ", "postrenderer.helm.sh/postrender-filename: "];

/// A line then counts from the start of what the template rendered.
pub fn point_at_templates(findings: &mut [Finding], render: &Arc<Source>) {
    let text = &render.text;
    let documents = yaml::documents(text, 0..text.len());
    for finding in findings {
        let Some(offset) = finding.location.as_ref().and_then(|location| location.offset_in(render)) else {
            continue;
        };
        let Some(document) = documents.get(documents.partition_point(|document| document.end <= offset))
        else {
            continue;
        };
        let name_in = |line: &'_ str| {
            MARKS
                .iter()
                .find_map(|mark| Some(line.trim().strip_prefix(mark)?.trim_matches(['"', '\'']).to_owned()))
        };
        let Some(template) = text[document.clone()].lines().find_map(name_in) else { continue };
        let is_heading = |line: &&str| line.trim().is_empty() || line.starts_with(MARKS[0]);
        let heading: usize =
            text[document.clone()].split_inclusive('\n').take_while(is_heading).map(str::len).sum();
        finding.move_to(&template, document.start + heading);
    }
}
