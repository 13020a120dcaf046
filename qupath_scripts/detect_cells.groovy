// Detects the cells in the tissue, classifies them, and exports them as GeoJSON.
//
// Script editor: works in the selected annotations, or else in the tissue that mdss found. The
// cells replace mdss's earlier ones there; your own objects and relabelled cells stay.
// Command line:  QuPath script detect_cells.groovy --project=DIR/P.qpproj --image=NAME [--args=SETTINGS]
//
// SETTINGS is mdss.json beside this script unless given. With a `job` in it, as the QuPath engine
// of `mdss segment` writes, the script opens the slide itself.

import qupath.lib.common.ThreadTools
import qupath.lib.io.GsonTools
import qupath.lib.regions.ImagePlane
import qupath.lib.roi.ROIs
import qupath.lib.roi.RoiTools
import qupath.lib.scripting.QP
import qupath.lib.scripting.ScriptAttributes

def here = new File(getProperty(ScriptAttributes.FILE_PATH)).parentFile
def images = evaluate(new File(here, 'lib/Images.groovy'))
def results = evaluate(new File(here, 'lib/Results.groovy'))
def settings = images.readSettings(args ? new File(args[0]) : new File(here, 'mdss.json'))

def tissueIn = { File file ->
    def parts = results.read(file).findAll { it.pathClass?.name == settings.tissue_class }
    RoiTools.union(parts*.getROI())
}
def findCells = { imageData, roi, Map image ->
    def cells = images.detect(imageData.server, roi, settings, image)
    if (settings.classifier && cells)
        images.classify(imageData, cells, new File(settings.classifier))
    cells
}

if (settings.job) {
    def job = settings.job
    // mdss holds this input open, so QuPath ends with it even if mdss is killed.
    Thread.startDaemon { System.in.read(); Runtime.runtime.halt(1) }
    ThreadTools.parallelism = job.workers as int
    def imageData = images.open(job.image)
    println(job.started)
    def whole = ROIs.createRectangleROI(0, 0, job.image.width, job.image.height, ImagePlane.defaultPlane)
    def cells = findCells(imageData, job.region ? tissueIn(new File(job.region)) : whole, job.image)
    // Tiles finish in any order; sorted, the same slide always gives the same file.
    cells.sort { it.getROI().centroidX }.sort { it.getROI().centroidY }
    results.write(cells, new File(job.cells))
    new File(job.receipt).text = GsonTools.getInstance().toJson([cells: cells.size()])
    return
}

def imageData = QP.getCurrentImageData()
if (imageData == null)
    throw new IllegalStateException('Open an image first')
def entry = QP.getProjectEntry()
def image = images.knownImage(settings, entry)
def selected = QP.getSelectedObjects().findAll { it.isAnnotation() && it.getROI().isArea() }
if (!selected && !image)
    throw new IllegalStateException('Select an annotation around the tissue, or run `mdss overlay`')
def roi = selected ? RoiTools.union(selected*.getROI()) : tissueIn(new File(image.layers, settings.tissue_layer))
def cells = findCells(imageData, roi, image)
def area = results.index([roi])
results.replace(imageData.hierarchy, cells, settings) {
    results.isCell(it) && results.covers(area, results.nucleus(it))
}
println("Detected ${cells.size()} cells")
if (entry) {
    def name = entry.imageName.replaceAll('[\\\\/:*?"<>|]', '_')
    def file = new File(QP.buildPathInProject('exports', "${name}.geojson.gz"))
    file.parentFile.mkdirs()
    results.write(imageData.hierarchy.detectionObjects.findAll { results.isCell(it) }, file)
    println("Exported the image's cells to ${file}")
}
