"""NCBI Datasets records with made-up values. Which fields appear, how often and how long follows real downloads."""

from collections.abc import Iterator
from itertools import count
from random import Random
from string import ascii_uppercase
from typing import Any

from benchmarks.shapes.vocabulary import DAYS, Vocabulary

_SITE = "https://www.ncbi.nlm.nih.gov"
_BLAST = "https://blast.ncbi.nlm.nih.gov/Blast.cgi?PAGE_TYPE=BlastSearch&PROG_DEF=blastn&BLAST_SPEC=GDH_"
_LEVELS = ["Chromosome", "Scaffold", "Contig", "Complete Genome"]
_OTHER_GENE_TYPES = ["tRNA", "pseudogene", "rRNA", "ncRNA", "other"]
# Optional text fields of a BioSample: the share of records that have each, and its distinct values.
_SAMPLE_FIELDS = {
    "age": (0.14, 100),
    "biomaterial_provider": (0.11, 500),
    "breed": (0.09, 300),
    "collected_by": (0.43, 2000),
    "cultivar": (0.06, 500),
    "dev_stage": (0.22, 40),
    "ecotype": (0.08, 300),
    "geo_loc_name": (0.99, 3000),
    "host": (0.18, 800),
    "identified_by": (0.38, 1500),
    "isolate": (0.36, 20_000),
    "isolation_source": (0.19, 2000),
    "lat_lon": (0.27, 5000),
    "project_name": (0.34, 30),
    "sample_name": (0.43, 20_000),
    "sex": (0.52, 8),
    "strain": (0.23, 20_000),
    "tissue": (0.64, 150),
}


def schema(table: str) -> dict[str, Any]:
    from cdm_jsonl.presets.ncbi_datasets import ENTITY_SCHEMAS

    return ENTITY_SCHEMAS[table]


def _present(**fields: Any) -> dict[str, Any]:
    """NCBI leaves out what it lacks, and never writes null."""
    return {name: value for name, value in fields.items() if value is not None}


class _Assemblies:
    def __init__(self, rng: Random) -> None:
        self.rng = rng
        self.text = text = Vocabulary(rng)
        self.organisms = [(name.capitalize(), rng.randrange(3_000_000)) for name in text.names(30_000, 3)]
        self.institutes = [name.title() for name in text.names(3000, 4)]
        self.methods = text.names(1500, 3)
        self.machines = text.names(200, 2)
        self.packages = text.names(25, 2)
        self.umbrellas = [(f"PRJNA{rng.randrange(10**6)}", name) for name in text.names(400, 6)]
        self.attribute_names = [name.replace(" ", "_") for name in text.names(300, 2)]
        self.attribute_values = text.names(40_000, 2)
        self.sample_values = {field: text.names(distinct, 2) for field, (_, distinct) in _SAMPLE_FIELDS.items()}

    def chance(self, share: float) -> bool:
        return self.rng.random() < share

    def report(self, number: int) -> dict[str, Any]:
        rng, text, chance = self.rng, self.text, self.chance
        accession = f"GCA_{number * 7919 % 10**9:09}.{rng.randint(1, 2)}"
        name, tax_id = text.common(self.organisms)
        submitter = text.common(self.institutes)
        strain = {rng.choice(["isolate", "strain", "sex", "breed"]): text.common(self.attribute_values)}
        organelle = {
            "description": "Mitochondrion",
            "submitter": submitter,
            "total_seq_length": str(rng.randrange(14_000, 200_000)),
        }
        return _present(
            accession=accession,
            annotation_info=self.annotation_info(submitter) if chance(0.15) else None,
            assembly_info=self.assembly_info(accession, submitter, {"organism_name": name, "tax_id": tax_id}),
            assembly_stats=self.statistics(),
            average_nucleotide_identity=self.identity(name) if chance(0.013) else None,
            checkm_info=self.checkm(name, tax_id) if chance(0.013) else None,
            current_accession=accession,
            organelle_info=[organelle] if chance(0.28) else None,
            organism=_present(
                common_name=text.phrase(2, 3) if chance(0.13) else None,
                infraspecific_names=strain if chance(0.57) else None,
                organism_name=name,
                tax_id=tax_id,
            ),
            paired_accession="GCF" + accession[3:] if chance(0.025) else None,
            source_database="SOURCE_DATABASE_REFSEQ" if chance(0.03) else "SOURCE_DATABASE_GENBANK",
            wgs_info=self.wgs_info() if chance(0.96) else None,
        )

    def assembly_info(self, accession: str, submitter: str, organism: dict[str, Any]) -> dict[str, Any]:
        rng, text, chance = self.rng, self.text, self.chance
        project = f"PRJNA{rng.randrange(1_300_000)}"
        chain = [(project, f"{organism['organism_name']} {text.phrase(3, 8)}")]
        chain += [text.common(self.umbrellas) for _ in range(rng.choice([0, 0, 0, 3, 4, 5]))]
        parents = [[parent] for parent, _ in chain[1:]]
        bioprojects = [
            _present(accession=own, parent_accessions=above, title=title)
            for (own, title), above in zip(chain, [*parents, None], strict=True)
        ]
        linked = {"assembly_type": "haplotype_1", "linked_assembly": f"GCA_{rng.randrange(10**9):09}.1"}
        return _present(
            assembly_level=text.common(_LEVELS),
            assembly_method=text.common(self.methods),
            assembly_name=f"ASM{rng.randrange(10**7)}v1",
            assembly_status="current",
            assembly_type="haploid" if chance(0.85) else "alternate-pseudohaplotype",
            bioproject_accession=project,
            bioproject_lineage=[{"bioprojects": bioprojects}],
            biosample=self.biosample(project, submitter, organism),
            blast_url=_BLAST + accession if chance(0.96) else None,
            comments=text.phrase(10, 190) if chance(0.54) else None,
            diploid_role="haplotype_2" if chance(0.09) else None,
            linked_assemblies=[linked] if chance(0.09) else None,
            refseq_category="reference genome" if chance(0.5) else None,
            release_date=rng.choice(DAYS),
            sequencing_tech=text.common(self.machines),
            submitter=submitter,
        )

    def biosample(self, project: str, owner: str, organism: dict[str, Any]) -> dict[str, Any]:
        rng, text, chance = self.rng, self.text, self.chance
        ids = [{"db": "SRA", "value": f"SRS{rng.randrange(10**8)}"}]
        if chance(0.4):
            ids.append({"label": "Sample name", "value": text.common(self.attribute_values)})
        package = text.common(self.packages)
        sample = _present(
            accession=f"SAMN{rng.randrange(10**8):08}",
            attributes=[
                {"name": text.common(self.attribute_names), "value": text.common(self.attribute_values)}
                for _ in range(rng.randint(4, 26))
            ],
            bioprojects=[{"accession": project}] if chance(0.45) else None,
            collection_date=rng.choice(DAYS)[: rng.choice([4, 7, 10])] if chance(0.96) else None,
            description=_present(
                comment=text.phrase(4, 90) if chance(0.25) else None, organism=organism, title=text.phrase(2, 10)
            ),
            last_updated=text.timestamp() + ".000",
            models=[package],
            owner=_present(contacts=[{}] if chance(0.5) else None, name=owner),
            package=package + ".1.0",
            publication_date=rng.choice(DAYS) + "T00:00:00.000",
            sample_ids=ids,
            status={"status": "live", "when": text.timestamp()},
            submission_date=f"{text.timestamp()}.{rng.randrange(1000):03}",
        )
        for field, (share, _) in _SAMPLE_FIELDS.items():
            if chance(share):
                sample[field] = text.common(self.sample_values[field])
        return dict(sorted(sample.items()))

    def statistics(self) -> dict[str, Any]:
        rng = self.rng
        length = int(10 ** rng.uniform(6, 9.5))
        scaffolds = int(10 ** rng.uniform(0.5, 4.5))
        gc_percent = rng.randrange(50, 130) / 2
        return _present(
            contig_l50=rng.randint(1, scaffolds),
            contig_n50=rng.randrange(length // 20),
            gc_count=str(int(length * gc_percent / 100)),
            gc_percent=int(gc_percent) if gc_percent.is_integer() else gc_percent,
            genome_coverage=str(rng.randint(10, 300)),
            number_of_component_sequences=scaffolds,
            number_of_contigs=scaffolds + rng.randrange(500),
            number_of_organelles=1 if self.chance(0.28) else None,
            number_of_scaffolds=scaffolds,
            scaffold_l50=rng.randint(1, 40),
            scaffold_n50=rng.randrange(length // 10),
            total_number_of_chromosomes=rng.randint(1, 45) if self.chance(0.53) else None,
            total_sequence_length=str(length),
            total_ungapped_length=str(length - rng.randrange(100_000)),
        )

    def annotation_info(self, provider: str) -> dict[str, Any]:
        coding, non_coding = self.rng.randrange(500, 35_000), self.rng.randrange(900)
        counts = {"non_coding": non_coding, "protein_coding": coding, "total": coding + non_coding}
        return {
            "name": f"Annotation submitted by {provider}",
            "provider": provider,
            "release_date": self.rng.choice(DAYS),
            "stats": {"gene_counts": counts},
        }

    def identity(self, organism: str) -> dict[str, Any]:
        match = {
            "ani": self.rng.randrange(8000, 10_000) / 100,
            "assembly": f"GCA_{self.rng.randrange(10**9):09}.1",
            "assembly_coverage": self.rng.randrange(10_000) / 100,
            "category": "type",
            "organism_name": organism,
            "type_assembly_coverage": self.rng.randrange(10_000) / 100,
        }
        return {
            "best_ani_match": match,
            "category": "category_na",
            "comment": "na",
            "match_status": "derived_species_match",
            "submitted_ani_match": match,
            "submitted_organism": organism,
            "submitted_species": organism,
            "taxonomy_check_status": "OK",
        }

    def checkm(self, organism: str, tax_id: int) -> dict[str, Any]:
        return {
            "checkm_marker_set": organism,
            "checkm_marker_set_rank": "species",
            "checkm_species_tax_id": tax_id,
            "checkm_version": "v1.2.4",
            "completeness": self.rng.randrange(9000, 10_000) / 100,
            "completeness_percentile": round(self.rng.random() * 100, 4),
        }

    def wgs_info(self) -> dict[str, Any]:
        project = "".join(self.rng.choices(ascii_uppercase, k=6))
        return {
            "master_wgs_url": f"{_SITE}/nuccore/{project}000000000.1",
            "wgs_contigs_url": f"{_SITE}/Traces/wgs/{project}01",
            "wgs_project_accession": f"{project}01",
        }


def assembly_reports(rng: Random) -> Iterator[dict[str, Any]]:
    """About 3.5 kB each, nested five deep, with most of the schema's fields absent."""
    return map(_Assemblies(rng).report, count(1))


def annotation_pages(rng: Random) -> Iterator[dict[str, Any]]:
    """Each genome's genes in pages of up to 1,000, which is about 400 kB. A genome with none gives `{}`."""
    text = Vocabulary(rng)
    products = ["hypothetical protein", *text.names(30_000, 5)]
    symbols = [name[:3] + rng.choice(ascii_uppercase) for name in text.names(4000, 1)]
    while True:
        genes = list(_genes(text, products, symbols))
        for start in range(0, len(genes), 1000):
            token = f"eNrj{rng.getrandbits(72):018x}" if start + 1000 < len(genes) else None
            yield _present(reports=genes[start : start + 1000], total_count=len(genes), next_page_token=token)
        if rng.random() < 0.3:
            yield {}


def _genes(text: Vocabulary, products: list[str], symbols: list[str]) -> Iterator[dict[str, Any]]:
    rng = text.rng
    assembly = [{"assembly_accession": f"GCF_{rng.randrange(10**9):09}.1"}]
    prefix = "".join(rng.choices(ascii_uppercase, k=6)) + str(rng.randrange(1000))
    contig, end = rng.randrange(10**5, 10**6), 0
    for row in range(1, rng.randint(400, 5000)):
        if rng.random() < 0.03:
            contig, end = contig + 1, 0
        length = rng.randint(40, 800)
        begin = end + rng.randint(1, 300)
        end = begin + 3 * length + 2
        span = {"begin": str(begin), "end": str(end), "orientation": rng.choice(["plus", "minus"])}
        name = products[0] if rng.random() < 0.15 else text.common(products)
        coding = rng.random() < 0.93
        protein = {"accession_version": f"WP_{rng.randrange(10**9):09}.1", "name": name, "length": length}
        annotation = _present(
            symbol=rng.choice(symbols) if rng.random() < 0.3 else None,
            name=name,
            gene_type="protein-coding" if coding else text.common(_OTHER_GENE_TYPES),
            locus_tag=f"{prefix}_RS{row * 5:05}",
            genomic_regions=[{"gene_range": {"accession_version": f"NZ_GG{contig}.1", "range": [span]}}],
            proteins=[protein] if coding else None,
            annotations=assembly,
        )
        yield {"annotation": annotation, "row_id": str(row)}
