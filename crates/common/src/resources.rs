//! Amounts by resource name, as documents carry them.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use smallvec::SmallVec;
use utoipa::openapi::{ObjectBuilder, RefOr, Schema, Type, schema::SchemaType};

use crate::{
    Amount, Name, limits,
    quantity::{self, Quantity, Scalar},
};

/// Amounts in order of name. A zero is never kept, so equal contents compare equal. Clones share them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Resources(Arc<[(Name, Amount)]>);

impl Resources {
    pub fn get(&self, resource: &str) -> Amount {
        position(&self.0, resource).map_or(0, |index| self.0[index].1)
    }

    pub fn add(&mut self, resource: &Name, amount: Amount) {
        *self = self.0.iter().cloned().chain([(resource.clone(), amount)]).collect();
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Name, Amount)> {
        self.0.iter().map(|(name, amount)| (name, *amount))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

fn position<T>(entries: &[(Name, T)], resource: &str) -> Result<usize, usize> {
    entries.binary_search_by(|(name, _)| name.as_str().cmp(resource))
}

/// Amounts of the same resource add up.
impl FromIterator<(Name, Amount)> for Resources {
    fn from_iter<I: IntoIterator<Item = (Name, Amount)>>(amounts: I) -> Self {
        let mut sums = SmallVec::<[(Name, Amount); 8]>::new();
        for (resource, amount) in amounts {
            match position(&sums, &resource) {
                Ok(index) => sums[index].1 += amount,
                Err(index) => sums.insert(index, (resource, amount)),
            }
        }
        sums.retain(|(_, amount)| *amount != 0);
        Self(Arc::from(&sums[..]))
    }
}

/// For people: `cpu 12, memory 1.5Ti`.
impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.iter().enumerate().try_for_each(|(index, (name, amount))| {
            let separator = if index == 0 { "" } else { ", " };
            write!(f, "{separator}{name} {}", Quantity::of(name, amount).rounded())
        })
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl Serialize for Resources {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter().map(|(name, amount)| (name, Quantity::of(name, amount))))
    }
}

/// Takes totals of any size. What one node or task reports goes through [`reported`].
impl<'de> Deserialize<'de> for Resources {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Visitor { most: Amount::MAX })
    }
}

pub(crate) fn reported<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Resources, D::Error> {
    deserializer.deserialize_map(Visitor { most: limits::MOST_REPORTED })
}

pub(crate) fn totalled<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Resources, D::Error> {
    deserializer.deserialize_map(Visitor { most: limits::MOST_CONFIGURED })
}

struct Visitor {
    most: Amount,
}

impl<'de> de::Visitor<'de> for Visitor {
    type Value = Resources;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("amounts by resource, such as {cpu: 4, memory: 16Gi}")
    }

    fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Resources, A::Error> {
        let mut amounts = read_by_resource(map, |resource, text| quantity::parse_typed(resource, text, self.most))?;
        amounts.retain(|(_, amount)| *amount != 0);
        Ok(Resources(amounts.into()))
    }
}

/// Reads a map whose values mean something only beside their key, into order of name.
pub(crate) fn read_by_resource<'de, A: de::MapAccess<'de>, T>(
    mut map: A,
    parse: impl Fn(&str, &str) -> Result<T, crate::Problem>,
) -> Result<Vec<(Name, T)>, A::Error> {
    let mut entries: Vec<(Name, T)> = Vec::new();
    while let Some(resource) = map.next_key::<Name>()? {
        let Err(index) = position(&entries, &resource) else {
            return Err(de::Error::custom(format!("{resource} is given twice; keep one")));
        };
        let value = map.next_value_seed(Parsed(|text: &str| parse(&resource, text)))?;
        entries.insert(index, (resource, value));
        limits::RESOURCE_KINDS.check(entries.len()).map_err(de::Error::custom)?;
    }
    Ok(entries)
}

/// Parses inside the value's own deserializer, so that an error carries the value's place.
struct Parsed<F>(F);

impl<'de, T, F: FnOnce(&str) -> Result<T, crate::Problem>> de::DeserializeSeed<'de> for Parsed<F> {
    type Value = T;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<T, D::Error> {
        self.0(&Scalar::deserialize(deserializer)?.0).map_err(de::Error::custom)
    }
}

/// The schema of a value that may be typed as a number or a string.
pub(crate) fn scalar_schema() -> ObjectBuilder {
    ObjectBuilder::new().schema_type(SchemaType::from_iter([Type::String, Type::Number]))
}

impl utoipa::PartialSchema for Resources {
    fn schema() -> RefOr<Schema> {
        ObjectBuilder::new()
            .description(Some("Kubernetes quantities by resource, such as `{\"cpu\": \"4\", \"memory\": \"16Gi\"}`."))
            .additional_properties(Some(scalar_schema()))
            .into()
    }
}

impl utoipa::ToSchema for Resources {}
