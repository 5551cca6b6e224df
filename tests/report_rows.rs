//! Which rows of an ad report count: totals, breakdowns, renamed campaigns, other languages and
//! more platforms.

use crate::support::{Sandbox, assert_has};

const NEW: &str = "new ad-spend . --data ads=in";
const RUN: &str = "run --select ad_performance";
const SPEND: &str = "select sum(spend) from ad_performance";
const FIGURES: &str = "select platform, min(period_start), max(period_end), sum(spend), sum(clicks), sum(conversions), sum(revenue) from ad_performance group by 1";

fn loaded(text: &str) -> Sandbox {
    let shop = Sandbox::new();
    shop.write("in/a.csv", text);
    shop.ok(NEW);
    assert!(!shop.ok(RUN).contains("warning"), "{text}");
    shop
}

#[test]
fn a_week_or_a_month_can_be_dated_by_its_end() {
    for (header, date, days) in [
        ("Week starting", "2025-03-03", "2025-03-03,2025-03-09"),
        ("Week ending", "2025-03-09", "2025-03-03,2025-03-09"),
        ("Week End Date", "2025-03-09", "2025-03-03,2025-03-09"),
        ("Week ended on", "2025-03-09", "2025-03-03,2025-03-09"),
        ("Month ending", "2025-03-31", "2025-03-01,2025-03-31"),
    ] {
        let shop = loaded(&format!("{header},Platform,Spend\n{date},TV,70\n"));
        let found = shop.value("select period_start::date, period_end::date from ads");
        assert_eq!(found, days, "{header}");
    }
}

#[test]
fn a_total_has_a_label_in_place_of_its_keys_or_adds_up_the_others() {
    for (text, spend, aside) in [
        (
            "Date,Campaign,Budget type,Spend\n2025-03-01,Sofas,Total,10\n2025-03-01,Brand,Daily,10\n2025-03-02,Sofas,Total,30\n",
            "50.00",
            "0.00",
        ),
        (
            "Date,Campaign,Spend\n2025-03-01,Total,10\n2025-03-01,Shell,25\n2025-03-02,Total,30\n2025-03-02,Shell,5\n",
            "70.00",
            "0.00",
        ),
        (
            "Day,Campaign,Impr.,Cost\n2025-03-01,Total: Home,5,10\n2025-03-01,Brand,7,25\n",
            "35.00",
            "0.00",
        ),
        (
            "Date,Spend_Meta,Spend_Google,Spend_Total,Clicks\n2025-03-01,1,2,3,9\n",
            "3.00",
            "0.00",
        ),
        (
            "Semaine,Clics,Coût\nSemaine du 28 juil. 2025,3,\"1,50 €\"\n",
            "1.50",
            "0.00",
        ),
        (
            "Campaign,Spend\nA,10\nB,20\nC,30\nTotal 2025 Sale,7\n",
            "67.00",
            "0.00",
        ),
        (
            "Date,Campaign,Spend\n2025-03-01,A,10\n2025-03-01,B,25\n2025-03-01,Total,35\n2025-03-02,A,1\n2025-03-02,Total,1\n",
            "36.00",
            "36.00",
        ),
        (
            "Day,Campaign name,Amount spent (USD)\n2025-03-01,All,40\n2025-03-01,Kites,10\n2025-03-01,Boats,30\n",
            "40.00",
            "40.00",
        ),
        (
            "Campaign,Ad group,Spend\nA,,30\nA,x,10\nA,y,20\nB,,4\n",
            "34.00",
            "30.00",
        ),
        (
            "Campaign,Spend,Impressions\nA,10.5,900\nB,21,40\nC,3,7\nWhole account,34.5,947\n",
            "34.50",
            "34.50",
        ),
        (
            "Campaign ID,Campaign,Spend\n7,A,10\n8,B,20\nSearch total,-,30\n",
            "30.00",
            "30.00",
        ),
        (
            "Day,Campaign status,Campaign,Cost\n2025-03-01,Enabled,A,10\n2025-03-01,Total: Account,--,10\n2025-03-02,Enabled,A,5\n2025-03-02,Total: Account,--,5\n",
            "15.00",
            "15.00",
        ),
        (
            "Campaign,Ad group,Cost\nA,x,10\nA,y,20\nA Total,,30\nB,x,1\nB Total,,1\n",
            "31.00",
            "31.00",
        ),
        (
            "Campaign,Spend,Clicks\nBrand,600,60\nShoes,300,30\nHats,200,20\nBags,100,10\n",
            "1200.00",
            "0.00",
        ),
        ("Campaign,Spend\nA,10\nB,20\n,7\n", "37.00", "0.00"),
        // The file's own total shows that `All` is an audience here, and then that the points are
        // not decimal.
        (
            "Campaign name,Gender,Amount spent (USD)\n,,30\nA,All,10\nB,female,20\n",
            "30.00",
            "30.00",
        ),
        (
            "Campaign,Spend\nA,1.200\nB,300\nTotal,1.500\n",
            "1500.00",
            "1500.00",
        ),
    ] {
        let shop = loaded(text);
        let set_aside =
            "select coalesce(sum(amount), 0) from reconciliation where reason = 'total row'";
        assert_eq!(
            [shop.value(SPEND), shop.value(set_aside)],
            [spend, aside],
            "{text}"
        );
    }
}

#[test]
fn a_newer_report_replaces_only_the_devices_that_it_has() {
    let shop = loaded(
        "Day,Campaign,Device,Cost,Impr.\n2025-03-01,A,Phones,70,7\n2025-03-01,A,Computers,30,3\n",
    );
    shop.write(
        "in/b.csv",
        "Day,Campaign,Device,Cost,Impr.\n2025-03-01,A,Phones,72,7\n",
    );
    shop.ok(RUN);
    assert_eq!(shop.value(SPEND), "102.00");

    let whole = loaded("Day,Campaign,Cost,Impr.\n2025-03-01,A,100,10\n");
    whole.write(
        "in/b.csv",
        "Day,Campaign,Device,Cost,Impr.\n2025-03-01,A,Phones,70,7\n",
    );
    whole.fails(RUN, 1, &["broken down by `Device`"]);
    whole.append("in/b.csv", "2025-03-01,A,Computers,31,3\n");
    whole.ok(RUN);
    assert_eq!(whole.value(SPEND), "101.00");
}

#[test]
fn search_terms_never_replace_their_campaign() {
    let shop = loaded("TimePeriod,CampaignName,Spend\n2025-03-13,Kites,100\n");
    shop.write(
        "in/b.csv",
        "TimePeriod,CampaignName,SearchQuery,Spend\n2025-03-13,Kites,red kite,15\n",
    );
    shop.fails(RUN, 1, &["two grains"]);
    assert_eq!(shop.value(SPEND), "100.00");
}

#[test]
fn a_renamed_campaign_is_known_by_its_past_days_or_its_id() {
    let report = |name: &str, days: std::ops::Range<u32>| {
        let row =
            |day| format!("2025-03-0{day},{name},1{day},70{day}\n2025-03-0{day},Shoes,5,90\n");
        format!(
            "Day,Campaign,Cost,Impr.\n{}",
            days.map(row).collect::<String>()
        )
    };
    let by_campaign = "select campaign, sum(spend) from ad_performance group by 1 order by 1";
    let shop = loaded(&report("Brand", 1..5));
    shop.write("in/b.csv", report("Brand DE", 2..6));
    assert_has(&shop.ok(RUN), &["`Brand` is `Brand DE` in in/b.csv"]);
    assert_eq!(shop.value(by_campaign), "Brand DE,65.00|Shoes,25.00");

    let shop = loaded(
        "Day,Campaign,Campaign ID,Cost,Impr.\n2025-03-01,Old,7,10,1\n2025-03-02,Old,7,10,1\n",
    );
    shop.write(
        "in/b.csv",
        "Day,Campaign,Campaign ID,Cost,Impr.\n2025-03-02,New,7,11,1\n",
    );
    shop.ok(RUN);
    assert_eq!(shop.value(by_campaign), "New,21.00");
}

#[test]
fn reports_in_the_accounts_language() {
    let google = "Google Ads,2025-03-01,2025-03-31,1020.50,30.00,2.00,";
    let meta = "Meta,2025-03-01,2025-03-31,20.50,30.00,2.00,";
    for (text, figures) in [
        (
            "Kampagnenbericht\n1. März 2025 - 31. März 2025\nKampagne;Kosten;Impr.;Klicks;Conversions\nMarke;1.020,50;1.200;30;2,00\nGesamt: Konto;1.020,50;1.200;30;2,00\n",
            google,
        ),
        (
            "Rapport sur les campagnes\n1er mars 2025 - 31 mars 2025\nCampagne;Coût;Impr.;Clics;Conversions\nMarque;1 020,50;1 200;30;2,00\nTotal : compte;1 020,50;1 200;30;2,00\n",
            google,
        ),
        (
            "Relatório de campanha\n1 de março de 2025 - 31 de março de 2025\nCampanha;Custo;Impr.;Cliques;Conversões\nMarca;1.020,50;1.200;30;2,00\nTotal: Conta;1.020,50;1.200;30;2,00\n",
            google,
        ),
        (
            "キャンペーン レポート\n2025年3月1日～2025年3月31日\nキャンペーン,費用,表示回数,クリック数,コンバージョン\n指名,1020.50,1200,30,2.00\n合計: アカウント,1020.50,1200,30,2.00\n",
            google,
        ),
        (
            "Mese;Campagna;Costo;Impr.;Clic;Conversioni\nmarzo 2025;Marca;1.020,50;1.200;30;2,00\nTotale: account;--;1.020,50;1.200;30;2,00\n",
            google,
        ),
        (
            "Inicio del informe,Fin del informe,Nombre de la campaña,Importe gastado (EUR),Clics en el enlace,Resultados,Tipo de resultado\n2025-03-01,2025-03-31,Marca,20.5,30,2,Compras en el sitio web\n",
            meta,
        ),
        (
            "Start rapportage,Einde rapportage,Campagnenaam,Besteed bedrag (EUR),Klikken op links,Aankopen\n2025-03-01,2025-03-31,,20.5,30,2\n2025-03-01,2025-03-31,Merk,20.5,30,2\n",
            meta,
        ),
        (
            "Startdatum (in UTC)\tKampagnenname\tGesamtausgaben\tKlicks\n2.3.2025\tMarke\t20,50\t30\n",
            "LinkedIn,2025-03-02,2025-03-02,20.50,30.00,,",
        ),
        (
            "Por día,Nombre de la campaña,Coste,Clics (destino)\n2025-03-02,Marca,20.50,30\nTotal: 1 resultados,-,20.50,30\n",
            "TikTok,2025-03-02,2025-03-02,20.50,30.00,,",
        ),
        (
            "Date grégorienne;Nom de la campagne;Dépenses;Clics\n02/03/2025;Marque;20,50;30\n",
            "Microsoft Advertising,2025-03-02,2025-03-02,20.50,30.00,,",
        ),
    ] {
        assert_eq!(loaded(text).value(FIGURES), figures, "{text}");
    }
}

#[test]
fn more_platforms_and_one_without_a_layout() {
    for (platform, header) in [
        (
            "Amazon Ads",
            "Date,Campaign Name,Spend,Clicks,7 Day Total Orders (#),7 Day Total Sales ,Last Year Spend",
        ),
        (
            "Pinterest",
            "Date,Campaign name,Spend in account currency,Outbound clicks,Total conversions (Checkout),Total order value (Checkout),Saves",
        ),
        (
            "Snapchat",
            "Start Time,Campaign Name,Amount Spent,Swipe Ups,Purchases,Purchases Value,Paid Impressions",
        ),
        (
            "Reddit",
            "Date,Campaign Name,Amount Spent (USD),Clicks,Purchase Total Conversions,Purchase Total Value,Ad Group Name",
        ),
        (
            "X",
            "Time period,Campaign name,Spend,Link clicks,Purchases,Purchases - sale amount,Engagements",
        ),
        (
            "Spotify",
            "Date,Campaign Name,Spend,Clicks,Purchases,Revenue,New Listeners",
        ),
        (
            "Other",
            "report_day,campaign_id,Media spend in account currency,Website Clicks,Purchase,purchase_value,Cost per click",
        ),
    ] {
        let shop = loaded(
            &format!("{header}\n2025-03-02,7,Rs.20.50,30,2,80,9\n2025-03-03,7,Rs. -,0,0,0,9\n")
                .replace("Rs.", if platform == "Reddit" { "$" } else { "Rs." })
                .replace("Rs. -", "Rs -"),
        );
        assert_eq!(
            shop.value(FIGURES),
            format!("{platform},2025-03-02,2025-03-03,20.50,30.00,2.00,80.00")
        );
    }
    let micros = loaded("date,campaign_id,spend,impressions\n2025-03-02,7,158865149,37523\n");
    assert_eq!(micros.value(SPEND), "158.865149");
}

#[test]
fn what_looks_like_a_missing_field_is_named_with_its_flag() {
    let shop = Sandbox::new();
    shop.write(
        "in/a.csv",
        "Flight,Campaign,Spend,Gross income,Sign ups,Leads\n2025-03-02,A,5,80,1,2\n",
    );
    assert_has(
        &shop.ok(NEW),
        &[
            "--map ads.period_start=Flight",
            "--map 'ads.revenue=Gross income'",
            "--map ads.conversions=Leads",
        ],
    );
}

#[test]
fn a_header_written_twice_and_folders_named_after_days() {
    let twice = "Campaign,Currency code,Impr.,Currency code,Cost\nShop,USD,4,USD,12.50\nTotal: Account,,4,USD,12.50\n";
    assert_eq!(loaded(twice).value(SPEND), "12.50");

    let shop = Sandbox::new();
    shop.write(
        "in/dt=2025-03-02/a.csv",
        "Day,Campaign,Cost,Impr.\n2025-03-01,Kites,10,90\n",
    );
    shop.write(
        "in/dt=2025-03-03/a.csv",
        "Day,Campaign,Cost,Impr.\n2025-03-01,Kites,11,95\n",
    );
    shop.ok(NEW);
    shop.ok(RUN);
    assert_eq!(shop.value(SPEND), "11.00");
}

#[test]
fn a_newer_report_with_fewer_rows_and_less_spend_stops() {
    let shop = loaded(
        "Day,Campaign,Click type,Cost,Impr.\n2025-03-01,A,Headline,70,7\n2025-03-01,A,Sitelink,20,3\n",
    );
    shop.write(
        "in/b.csv",
        "Day,Campaign,Click type,Cost,Impr.\n2025-03-01,A,Headline,70,7\n",
    );
    shop.fails(RUN, 1, &["fewer rows for the same days"]);
}

#[test]
fn partitions_with_the_same_bytes_and_the_parts_of_one_all_count() {
    let shop = Sandbox::new();
    for (name, spend) in [
        ("day=1/part-00000.csv", 50),
        ("day=2/part-00000.csv", 50),
        ("day=2/part-00001.csv", 7),
    ] {
        shop.write(
            &format!("in/year=2025/month=3/{name}"),
            format!("campaign,spend\nBrand,{spend}\n"),
        );
    }
    shop.ok(NEW);
    shop.ok(RUN);
    assert_eq!(
        shop.value("select period_start, sum(spend) from ad_performance group by 1 order by 1"),
        "2025-03-01,50.00|2025-03-02,57.00"
    );
}

#[test]
fn a_merged_label_holds_for_its_rows() {
    let mut workbook = rust_xlsxwriter::Workbook::new();
    let sheet = workbook.add_worksheet();
    sheet
        .write_row(0, 0, ["Campaign name", "Placement", "Amount spent (USD)"])
        .unwrap();
    sheet
        .merge_range(1, 0, 3, 0, "Kites", &Default::default())
        .unwrap();
    sheet
        .write_column(1, 1, ["All", "Feed", "Stories"])
        .unwrap();
    sheet.write_column(1, 2, [30, 10, 20]).unwrap();
    let shop = Sandbox::new();
    shop.write("in/a.xlsx", workbook.save_to_buffer().unwrap());
    shop.ok(NEW);
    shop.ok(RUN);
    assert_eq!(
        shop.value("select campaign, sum(spend) from ad_performance group by 1"),
        "Kites,30.00"
    );
}

#[test]
fn a_layouts_misspelt_field_is_refused() {
    let shop = Sandbox::template("ad-spend");
    let layout = "title = 'a report'\nrecognise = [['Outlay']]\n[feeds.ads.fields]\nspend = 'Outlay'\nrevenu = 'Wins'\n";
    shop.write("layouts/own.toml", layout);
    shop.fails("check", 2, &["layouts/own.toml has `revenu`", "`revenue`"]);
}
