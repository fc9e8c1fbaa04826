//! Makes findings point at the chart's template, such as `web/templates/service.yaml:12`. A position in Helm's
//! whole output, such as `stdin:647`, is not a file that the user can open.

use std::sync::Arc;

use crate::finding::Finding;
use crate::yaml::{self, Source};

/// The texts that precede a template's file name. Helm 3 and stored manifests have a `# Source:` comment before
/// each document. Helm 4 gives a post-renderer an annotation instead.
const MARKS: [&str; 2] = ["# Source: ", "postrenderer.helm.sh/postrender-filename: "];

/// Moves each finding that is located in `render` to the template that produced its document. The line number
/// counts from the start of the rendered document, so it can differ from the line in the template file.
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
