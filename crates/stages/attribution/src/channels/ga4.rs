//! Rules that follow the default channel groups of Google Analytics 4, with shorter lists of sites.
//!
//! Click ids are an addition: Analytics reads them through linked ad accounts, which an export
//! lacks.

use std::collections::BTreeMap;

use super::ChannelRule;

const PAID: &str = ".*cp.*|ppc|retargeting|paid.*";
const SHOP: &str = ".*(([^a-df-z]|^)shop|shopping).*";
const EMAIL: &str = "e[-_ ]?mail";
const UNSET: &str = r"|\(none\)";

pub(super) fn sites() -> BTreeMap<String, String> {
    let sites = [
        (
            "search",
            "google|google_ads|googleads|adwords|bing|bing_ads|yahoo|duckduckgo|baidu|yandex|ecosia|naver|qwant|seznam|startpage|brave|aol|ask",
        ),
        (
            "social",
            "facebook|facebook_ads|fb|meta|meta_ads|instagram|ig|twitter|x|t.co|linkedin|lnkd|pinterest|reddit|tiktok|snapchat|threads|quora|tumblr|whatsapp|vk|xing",
        ),
        (
            "video",
            "youtube|youtu.be|vimeo|twitch|dailymotion|netflix|hulu|ted|wistia",
        ),
        (
            "shopping",
            "amazon|ebay|etsy|walmart|alibaba|aliexpress|shopify|shopzilla|mercadolibre|google shopping|shopping.google",
        ),
    ];
    sites
        .into_iter()
        .map(|(kind, names)| (kind.into(), names.into()))
        .collect()
}

pub(super) fn rules() -> Vec<ChannelRule> {
    let rule = ChannelRule::new;
    vec![
        rule("Cross-network").campaign(".*cross-network.*"),
        rule("Paid Shopping").site("shopping").medium(PAID),
        rule("Paid Shopping").campaign(SHOP).medium(PAID),
        rule("Paid Search").site("search").medium(PAID),
        rule("Paid Social").site("social").medium(PAID),
        rule("Paid Video").site("video").medium(PAID),
        rule("Display").medium("display|banner|expandable|interstitial|cpm"),
        rule("Paid Search").click_id("gclid|gbraid|wbraid|msclkid"),
        rule("Paid Social").click_id("ttclid|twclid|li_fat_id"),
        rule("Display").click_id("dclid"),
        rule("Paid Other").medium(PAID),
        // Meta adds its click id to unpaid links too.
        rule("Organic Social")
            .click_id("fbclid")
            .source(UNSET)
            .medium(UNSET),
        rule("Direct").source(r"\(direct\)|direct").medium(UNSET),
        rule("Direct").source("").medium(r"\(none\)"),
        rule("Organic Shopping").site("shopping"),
        rule("Organic Shopping").campaign(SHOP),
        rule("Organic Social").site("social"),
        rule("Organic Social").medium("social([- ](network|media))?|sm"),
        rule("Organic Video").site("video"),
        rule("Organic Video").medium(".*video.*"),
        rule("Organic Search").site("search"),
        rule("Organic Search").medium("organic"),
        rule("Referral").medium("referral|app|link"),
        rule("Email").source(EMAIL),
        rule("Email").medium(EMAIL),
        rule("Affiliates").medium("affiliates?"),
        rule("Audio").medium("audio"),
        rule("SMS").source("sms"),
        rule("SMS").medium("sms"),
        rule("Mobile Push Notifications").medium(".*push|.*mobile.*|.*notification.*"),
        rule("Mobile Push Notifications").source("firebase"),
    ]
}
