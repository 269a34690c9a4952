//! No module imports one that imports it, at any depth of any crate.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use petgraph::algo::tarjan_scc;
use petgraph::graphmap::DiGraphMap;
use syn::visit::{self, Visit};
use syn::{ItemMod, ItemUse, UseTree, Visibility};

type Segments = Vec<String>;

/// The paths that one file names, in `use` lines and in code.
#[derive(Default)]
struct Names {
    paths: Vec<Segments>,
    children: Vec<String>,
}

impl Names {
    fn add_tree(&mut self, prefix: &[String], tree: &UseTree) {
        let with = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
        match tree {
            UseTree::Path(path) => self.add_tree(&with(&path.ident), &path.tree),
            UseTree::Group(group) => group.items.iter().for_each(|tree| self.add_tree(prefix, tree)),
            UseTree::Name(name) => self.paths.push(with(&name.ident)),
            UseTree::Rename(rename) => self.paths.push(with(&rename.ident)),
            UseTree::Glob(_) => self.paths.push(prefix.to_vec()),
        }
    }
}

impl Visit<'_> for Names {
    fn visit_item_use(&mut self, item: &ItemUse) {
        self.add_tree(&[], &item.tree);
    }

    fn visit_item_mod(&mut self, item: &ItemMod) {
        if item.content.is_none() && !item.attrs.iter().any(|it| it.path().is_ident("path")) {
            self.children.push(item.ident.to_string());
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.paths.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }

    fn visit_visibility(&mut self, _: &Visibility) {}
}

fn read_modules(file: &Path, folder: &Path, module: Segments, found: &mut BTreeMap<Segments, Names>) {
    let mut names = Names::default();
    names.visit_file(&syn::parse_file(&fs::read_to_string(file).unwrap()).unwrap());
    for child in &names.children {
        let (flat, nested) = (folder.join(format!("{child}.rs")), folder.join(child));
        let file = if flat.exists() { flat } else { nested.join("mod.rs") };
        read_modules(&file, &nested, [module.clone(), vec![child.clone()]].concat(), found);
    }
    found.insert(module, names);
}

/// The module of this crate that a path leads into.
fn target(from: &Segments, path: &[String], modules: &BTreeMap<Segments, Names>) -> Segments {
    let mut at = from.clone();
    for segment in path {
        match segment.as_str() {
            "crate" => at.clear(),
            "super" => drop(at.pop()),
            "self" => {}
            _ if modules[&at].children.contains(segment) => at.push(segment.clone()),
            _ => break,
        }
    }
    at
}

/// An import counts between the two modules that part ways, so a folder is in a circle if any of its files is.
fn circles(root: &Path) -> Vec<Vec<String>> {
    let mut modules = BTreeMap::new();
    read_modules(root, root.parent().unwrap(), Vec::new(), &mut modules);
    let mut graph = DiGraphMap::<&[String], ()>::new();
    for (from, names) in &modules {
        for path in &names.paths {
            let (to, _) = modules.get_key_value(&target(from, path, &modules)).unwrap();
            let shared = from.iter().zip(to).take_while(|(a, b)| a == b).count();
            graph.add_edge(&from[..from.len().min(shared + 1)], &to[..to.len().min(shared + 1)], ());
        }
    }
    let circles = tarjan_scc(&graph).into_iter().filter(|circle| circle.len() > 1);
    circles.map(|circle| circle.iter().map(|module| format!("crate::{}", module.join("::"))).collect()).collect()
}

#[test]
fn no_module_imports_one_that_imports_it() {
    let project = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("..");
    let libraries = ["config", "extenders", "gateway", "tests"].map(|name| project.join(name).join("src/lib.rs"));
    let folders = ["config/tests", "extenders/tests", "gateway/tests", "tests/tests", "tests/src/bin"];
    let programs = folders.iter().flat_map(|folder| fs::read_dir(project.join(folder)).unwrap());
    let programs = programs.map(|entry| entry.unwrap().path().join("main.rs")).filter(|root| root.exists());
    let found = libraries.into_iter().chain(programs).map(|root| (circles(&root), root));
    assert_eq!(found.filter(|(circles, _)| !circles.is_empty()).collect::<Vec<_>>(), []);
}

#[test]
fn a_circle_is_found_between_files_between_folders_and_with_a_parent() {
    for (a, inner, b, count) in [
        ("pub use inner::X;", "use crate::b::Y;", "", 0),
        ("", "use crate::b::Y;", "use crate::a::Z;", 1),
        ("fn f() { crate::b::g() }", "", "use super::{a::{self}};", 1),
        ("pub use inner::X;", "use super::*;", "", 1),
    ] {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("a")).unwrap();
        let files =
            [("lib.rs", "mod a; mod b;"), ("a/mod.rs", &format!("mod inner; {a}")), ("a/inner.rs", inner), ("b.rs", b)];
        files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
        assert_eq!(circles(&folder.path().join("lib.rs")).len(), count, "{files:?}");
    }
}
