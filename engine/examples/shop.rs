//! A shop's categories and products: a menu in the owner's order, the products in a category or
//! below it, totals for each branch, and a reorganization that commits as one.
//!
//! Run it with `cargo run --example shop`.

use cladedb::{Database, Place, Result, Tree, doc};
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
struct Category {
    #[serde(rename = "_id")]
    name: String,
    /// `insert_at` and `move_to` set this and the next field.
    parent: Option<String>,
    position: i64,
    visits: i64,
}

#[derive(Debug, Serialize, Deserialize)]
struct Product {
    #[serde(rename = "_id")]
    title: String,
    categories: Vec<String>,
    cents: i64,
}

struct Shop {
    db: Database,
    categories: Tree<Category>,
}

impl Shop {
    fn open(db: Database) -> Result<Self> {
        let options = doc! { "orderBy": "position", "rollup": ["visits"] };
        let categories = db.collection("categories").ensure_tree_with("parent", options)?;
        db.collection::<Product>("products").create_index(doc! { "key": { "categories": 1 } })?;
        Ok(Self { db, categories })
    }

    fn stock(&self) -> Result<()> {
        self.db.transaction(|txn| {
            for (name, place, visits) in [
                ("Books", Place::LastRoot, 40),
                ("Programming", Place::Last("Books"), 25),
                ("Languages", Place::Last("Programming"), 10),
                ("Databases", Place::Last("Programming"), 30),
                ("Cooking", Place::First("Books"), 5),
                ("Music", Place::LastRoot, 15),
            ] {
                let category = Category { name: name.into(), parent: None, position: 0, visits };
                self.categories.with(txn).insert_at(category, place)?;
            }
            let products = [
                ("B-Trees by Hand", &["Databases"][..], 3900),
                ("Query Languages", &["Databases", "Languages"], 4500),
                ("Bread at Home", &["Cooking"], 2200),
                ("Songs of the Sea", &["Music"], 1200),
            ];
            let products = products.map(|(title, categories, cents)| Product {
                title: title.into(),
                categories: categories.iter().map(|&name| name.into()).collect(),
                cents,
            });
            txn.collection::<Product>("products").insert_many(products).map(drop)
        })
    }

    /// One line for each category, with the visits to it and to all below it.
    fn menu(&self) -> Result<Vec<String>> {
        let snapshot = self.db.snapshot();
        let mut lines = Vec::new();
        for visit in self.categories.with(&snapshot).walk_forest(u32::MAX)? {
            let visit = visit?;
            let Category { name, .. } = visit.document().deserialize()?;
            let indent = "  ".repeat(visit.depth() as usize);
            lines.push(format!("{indent}{name} ({})", visit.rollup("visits")?.sum));
        }
        Ok(lines)
    }

    /// The products in a category or below it, each once and the cheapest first.
    fn products_in(&self, category: &str) -> Result<Vec<String>> {
        let filter = doc! { "categories": { "$subtreeOf": category, "$from": "categories" } };
        let products = self.db.collection::<Product>("products");
        let found = products.find(filter).sort(doc! { "cents": 1 }).run()?;
        found.map(|product| Ok(product?.title)).collect()
    }

    /// The number of products in each category or below it, from one pass over the products.
    fn count_products(&self) -> Result<Vec<String>> {
        let totals = self.categories.list_item_totals("products", "categories", None)?;
        Ok(totals.iter().map(|node| format!("{}: {}", node.id, node.item_count)).collect())
    }

    /// The subcategories of a category, in pages of two as a web page would request them.
    fn list_pages(&self, category: &str) -> Result<Vec<Vec<String>>> {
        let (mut pages, mut token) = (Vec::new(), None);
        loop {
            let page = self.categories.children_page(category, token.as_ref(), 2)?;
            pages.push(page.items.into_iter().map(|category| category.name).collect());
            token = page.next;
            if token.is_none() {
                return Ok(pages);
            }
        }
    }

    /// No product changes: each follows its category.
    fn reorganize(&self) -> Result<()> {
        self.db.transaction(|txn| {
            let categories = self.categories.with(txn);
            categories.move_to("Databases", Place::Before("Cooking"))?;
            categories.move_to("Music", Place::FirstRoot)
        })
    }
}

fn main() -> Result<()> {
    let shop = Shop::open(Database::temporary()?)?;
    shop.stock()?;
    println!("{}", shop.menu()?.join("\n"));
    println!("\nIn Programming: {:?}", shop.products_in("Programming")?);
    println!("The way to Databases: {:?}", shop.categories.breadcrumbs("Databases", "_id")?);

    shop.reorganize()?;
    println!("\n{}", shop.menu()?.join("\n"));
    println!("\nIn Programming: {:?}", shop.products_in("Programming")?);
    println!("Products: {}", shop.count_products()?.join(", "));
    println!("Pages of Books: {:?}", shop.list_pages("Books")?);
    Ok(())
}

#[test]
fn products_and_totals_follow_a_reorganization() -> Result<()> {
    let shop = Shop::open(Database::temporary()?)?;
    shop.stock()?;
    assert_eq!(shop.menu()?[..3], ["Books (110)", "  Cooking (5)", "  Programming (65)"]);
    assert_eq!(shop.products_in("Programming")?, ["B-Trees by Hand", "Query Languages"]);

    shop.reorganize()?;
    let menu = "Music (15)|Books (110)|  Databases (30)|  Cooking (5)|  Programming (35)|    Languages (10)";
    assert_eq!(shop.menu()?.join("|"), menu);
    assert_eq!(shop.products_in("Programming")?, ["Query Languages"]);
    assert_eq!(shop.products_in("Books")?.len(), 3);
    assert_eq!(shop.count_products()?[..2], [r#""Music": 1"#, r#""Books": 3"#]);
    assert_eq!(shop.list_pages("Books")?, [&["Databases", "Cooking"][..], &["Programming"]]);
    Ok(())
}
